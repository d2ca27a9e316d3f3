"""The commands that apply rules to transactions: `recommend` and `matches`."""

from typing import TYPE_CHECKING

import rulewood as rw
from rulewood._cli.data import add_data_argument, read_data
from rulewood._cli.options import add_job_options, given, job_options
from rulewood._cli.parser import Args, Commands, add_command
from rulewood._cli.results import add_output_option, check_files, deliver
from rulewood._cli.side_files import parsed_patterns
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._results.read.reading import Parsed

_RECOMMEND_EXAMPLES = """
    rulewood recommend rules.parquet baskets.csv -k 3 -o offers.csv
    rulewood recommend rules.parquet held_out.csv --evaluate
"""
_MATCHES_EXAMPLES = """
    rulewood matches baskets.csv rules.txt
    rulewood matches orders.csv rules.txt --transaction customer --item product --part missed -o targets.xlsx
"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "recommend", _recommend, _RECOMMEND_EXAMPLES)
    parser.add_argument("rules", metavar="RULES", help="a table of rules with their counts, as -o writes one")
    add_data_argument(parser)
    parser.add_argument(
        "-k", "--k", "--top", type=int, metavar="K", help="the most items for a basket (default: 5)"
    )
    parser.add_argument("--rank-by", metavar="MEASURE", help="a measure or a column (default: confidence)")
    parser.add_argument(
        "--evaluate", action="store_true", help="hide each item in turn, and give the hit rate"
    )
    add_output_option(parser)
    parser.add_argument("--title", metavar="TEXT", help="the heading of an .html report")
    add_job_options(parser)

    parser = add_command(commands, "matches", _matches, _MATCHES_EXAMPLES)
    add_data_argument(parser)
    parser.add_argument("rules", metavar="RULES", help="a file of rules or of itemsets")
    parser.add_argument(
        "--part",
        choices=["rule", "antecedent", "missed"],
        default="rule",
        help="what a transaction holds: the rule (default), its antecedent, or that without the consequent",
    )
    add_output_option(parser)
    add_job_options(parser)


def _recommend(args: Args) -> None:
    """Give each transaction the best items that it lacks."""
    import pyarrow as pa

    from rulewood._results.read.columns import rules_with_counts

    check_files(args, [*args.data, args.rules])
    parsed = parsed_patterns(args.rules, rw.Rules, args)
    rules = rules_with_counts(parsed.patterns(None), parsed.measured)
    options = {**given(args, "k", "rank_by"), **job_options(args)}
    rw.recommend(rules, [], **options)  # refuses a bad option before a long read
    db = read_data(args.data, args)
    if args.evaluate:
        deliver(pa.Table.from_pylist([rw.evaluate_recommendations(rules, db, **options)]), args)
    else:
        deliver(rw.recommend(rules, db, **options), args)


def _matches(args: Args) -> None:
    """List the transactions that hold each rule, or just miss it."""
    from rulewood._assessment.matches import listed_matches
    from rulewood._runtime.job import Job

    check_files(args, [*args.data, args.rules])
    parsed = _rules_or_itemsets(args)
    db = read_data(args.data, args)
    with Job("matching", **job_options(args)) as job:
        deliver(listed_matches(db, parsed, args.part, job), args)


def _rules_or_itemsets(args: Args) -> "Parsed":
    try:
        return parsed_patterns(args.rules, rw.Rules, args)
    except InputError as error:
        try:
            return parsed_patterns(args.rules, rw.Itemsets, args)
        except InputError:
            raise error from None
