"""The commands that count given patterns: `assess`, `lift` and `compare`."""

from argparse import ArgumentTypeError
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import rulewood as rw
from rulewood._cli.data import add_data_argument, add_shape_options, read_data, rehearse
from rulewood._cli.options import add_job_options, given, job_options, names
from rulewood._cli.parser import Args, Commands, add_command
from rulewood._cli.results import (
    add_itemset_result_options,
    add_rule_result_options,
    arranged,
    arranged_rules,
    check_files,
    deliver_itemsets,
    deliver_rules,
)
from rulewood._cli.side_files import parsed_patterns
from rulewood._cli.statistics import add_statistics_options, with_statistics
from rulewood._runtime.errors import InputError, warn

_RULES_HELP = "a file with a rule like {a, b} => {c} on each line, or a table of rules"
_ASSESS_EXAMPLES = """
    rulewood assess baskets.csv rules.txt --measures kulczynski --sort lift
    rulewood assess baskets.csv rules.txt --significance --intervals -o report.html
    rulewood assess orders.csv rules.txt --transaction order_id --item product --group-by store
    rulewood assess orders.csv rules.txt --transaction order_id --item product --value amount
"""
_LIFT_EXAMPLES = """
    rulewood lift baskets.csv itemsets.txt
    rulewood lift baskets.csv itemsets.txt -q 3 --sort generalized_lift
"""
_COMPARE_EXAMPLES = """
    rulewood compare spring.csv autumn.csv rules.txt
    rulewood compare 2024.parquet 2025.parquet rules.csv --transaction order_id --item product
"""


def register(commands: Commands) -> None:
    _register_assess(commands)
    _register_lift(commands)
    _register_compare(commands)


def _register_assess(commands: Commands) -> None:
    parser = add_command(commands, "assess", _assess, _ASSESS_EXAMPLES)
    add_data_argument(parser)
    parser.add_argument("rules", metavar="RULES", help=_RULES_HELP)
    parser.add_argument(
        "--group-by",
        action="append",
        metavar="A,B",
        help="a row per rule and group of transactions that agree in these columns of the log",
    )
    parser.add_argument(
        "--distinct", metavar="COL", help="add how many of this column's values hold each rule"
    )
    parser.add_argument(
        "--weight", metavar="COL", help="add support, confidence and lift weighted by this column of the log"
    )
    add_statistics_options(parser)
    add_rule_result_options(parser)
    add_job_options(parser)


def _assess(args: Args) -> None:
    """Count given rules on the data, and give their measures."""

    def assessed(db: Any, rules: object) -> Any:
        options = given(args, "group_by", "distinct", "weight", "adjust")
        counted = rw.assess(db, rules, **options, **job_options(args))
        return arranged_rules(with_statistics(db, counted, args), args)

    check_files(args, args.data, args.rules)
    rules = parsed_patterns(args.rules, rw.Rules, args)
    if groups := ", ".join(rules.without_rows().origin.group_columns):
        warn(
            f"{args.rules} has a row for each {groups}, and every row is counted anew, not on its own group. "
            "To judge groups, give each rule once, with --group-by."
        )
    errors = []
    for columns in _group_by_readings(args.group_by):
        args.group_by = columns
        try:
            rehearse(lambda db: assessed(db, rules.without_rows()), args)
            return deliver_rules(assessed(read_data(args.data, args), rules), args)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _group_by_readings(typed: list[str] | None) -> Iterator[list[str] | None]:
    """`a,b` is two columns; or else one with a comma in its name, as release 0.1 read it."""
    with suppress(ArgumentTypeError):
        if typed and (split := [name for text in typed for name in names(text)]) != typed:
            yield split
    yield typed


def _register_lift(commands: Commands) -> None:
    parser = add_command(commands, "lift", _lift, _LIFT_EXAMPLES)
    add_data_argument(parser)
    parser.add_argument(
        "itemsets", metavar="ITEMSETS", help="a file with a set like {a, b} on each line, or a table"
    )
    parser.add_argument("-q", "--q", type=int, metavar="N", help="the number of parts (default: 2)")
    add_itemset_result_options(parser)
    add_job_options(parser)


def _lift(args: Args) -> None:
    """Count given itemsets, and give the least lift over all ways to split each."""

    def lifted(db: Any, itemsets: object) -> Any:
        return arranged(rw.generalized_lift(db, itemsets, **given(args, "q"), **job_options(args)), args)

    check_files(args, args.data, args.itemsets)
    itemsets = parsed_patterns(args.itemsets, rw.Itemsets, args)
    rehearse(lambda db: lifted(db, itemsets.without_rows()), args)
    db = read_data(args.data, args)
    deliver_itemsets(lifted(db, itemsets), db, args)


def _register_compare(commands: Commands) -> None:
    parser = add_command(commands, "compare", _compare, _COMPARE_EXAMPLES)
    parser.add_argument("before", metavar="BEFORE", help="a file, a folder or a saved index")
    parser.add_argument("after", metavar="AFTER", help="the same, of the later period or the other place")
    parser.add_argument("rules", metavar="RULES", help=_RULES_HELP)
    parser.add_argument("--alpha", type=float, metavar="F", help="the significance level (default: 0.05)")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="F",
        help="the share of confidence a held rule may lose (default: 0.2)",
    )
    add_shape_options(parser)
    add_rule_result_options(parser)
    add_job_options(parser)


def _compare(args: Args) -> None:
    """Tell whether rules got weaker, got stronger or held from one data set to another."""

    def compared(before: Any, after: Any, rules: object) -> Any:
        options = {**given(args, "alpha", "tolerance"), **job_options(args)}
        return arranged_rules(rw.compare(before, after, rules, **options), args)

    check_files(args, [args.before, args.after], args.rules)
    rules = parsed_patterns(args.rules, rw.Rules, args)
    rehearse(lambda db: compared(db, db, rules.without_rows()), args)
    before = read_data([args.before], args)
    # Tables that were each cut by their own values would not have the same items.
    after = read_data([args.after], args, **({"bins": before.cuts} if args.table else {}))
    deliver_rules(compared(before, after, rules), args)
