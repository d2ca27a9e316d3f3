"""The options that tell real rules from accidents, shared by `assess` and `rules`."""

from typing import TYPE_CHECKING

import rulewood as rw
from rulewood._cli.options import flag_of, given, job_options, number_or_name, or_none, refuse_without
from rulewood._cli.parser import Args, Parser
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._results.rules import Rules
    from rulewood._transactions.transactions import Transactions

# Each statistic, with the options that are its alone; giving one of those asks for it too.
_OWN_OPTIONS = {
    "improvement": (),
    "significance": ("against", "correction", "n_tests"),
    "intervals": ("level", "cluster"),
    "permutation_test": ("rounds",),
}
_RANDOM = ("intervals", "permutation_test")


def add_statistics_options(parser: Parser) -> None:
    add = parser.add_argument_group("statistics (an option of one turns it on)").add_argument
    add("--improvement", action="store_true", help="add the gain in confidence over any simpler rule")
    add("--significance", action="store_true", help="add Fisher's p-value, raw and corrected")
    add("--against", metavar="NULL", help="test against independence (default) or generalizations")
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
    if asked and given(args, "group_by"):
        raise InputError(f"{flag_of(asked[0])} works on all the data, so it cannot be used with --group-by.")
    for name in asked:
        options = given(args, *_OWN_OPTIONS[name], *(("measure", "seed") if name in _RANDOM else ()))
        rules = getattr(rw, name)(db, rules, **options, **job_options(args))
    return rules
