"""The options that tell real rules from accidents, shared by `assess` and `rules`."""

from typing import TYPE_CHECKING

import rulewood as rw
from rulewood._cli.options import given, job_options, names, number_or_name, or_none, refuse_without
from rulewood._cli.parser import Args, Options, Parser

if TYPE_CHECKING:
    from rulewood._results.tables import Rules
    from rulewood._transactions.transactions import Transactions

# Each statistic, with the options that are its alone; giving one of those asks for it too.
_OWN_OPTIONS = {
    "improvement": (),
    "significance": ("against", "alternative", "correction", "n_tests"),
    "intervals": ("level", "cluster"),
    "permutation_test": ("rounds",),
}
_RANDOM = ("intervals", "permutation_test")


def add_adjust_option(options: Options, default: str = "") -> None:
    options.add_argument(
        "--adjust",
        type=lambda text: [] if text.lower() == "none" else names(text),
        action="extend",
        metavar="A,B",
        help=f"compare only transactions that agree in basket_size or in these columns of the log{default}",
    )


def add_statistics_options(parser: Parser) -> None:
    group = parser.add_argument_group("statistics (an option of one turns it on)")
    add_adjust_option(group)
    add = group.add_argument
    add("--improvement", action="store_true", help="add the gain in confidence over any simpler rule")
    add("--significance", action="store_true", help="add an exact p-value, raw and corrected")
    add("--against", metavar="NULL", help="test against independence (default) or generalizations")
    add("--alternative", metavar="SIDE", help="greater (default), or less to test for avoidance")
    add("--correction", type=or_none, metavar="METHOD", help="holm (default), bonferroni, bh, by or none")
    add("--n-tests", type=number_or_name, metavar="N", help="a number, rows, search_space or auto (default)")
    add("--intervals", action="store_true", help="add a confidence interval")
    add("--level", type=float, metavar="F", help="of the interval (default: 0.95)")
    add("--cluster", metavar="COL", help="resample whole groups of this column for the interval")
    add("--permutation-test", action="store_true", help="add a p-value by swap randomisation")
    add("--rounds", type=int, metavar="N", help="of the permutation test (default: 1000)")
    add("--measure", help="for the interval (default: confidence) and the permutation test (default: lift)")
    add("--seed", type=int, metavar="N", help="for the interval and the permutation test (default: 0)")


def with_statistics(db: "Transactions", rules: "Rules", args: Args) -> "Rules":
    asked = [name for name, options in _OWN_OPTIONS.items() if getattr(args, name) or given(args, *options)]
    if not set(asked) & set(_RANDOM):
        refuse_without("--intervals or --permutation-test", args, "measure", "seed")
    for name in asked:
        options = given(args, *_OWN_OPTIONS[name], *(("measure", "seed") if name in _RANDOM else ()))
        if name == "significance":
            options |= given(args, "adjust")
            if getattr(args, "direction", None) == "negative":
                options.setdefault("alternative", "less")
        rules = getattr(rw, name)(db, rules, **options, **job_options(args))
    return rules
