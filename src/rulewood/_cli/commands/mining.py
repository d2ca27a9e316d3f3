"""The commands that search: `itemsets` and `rules`."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import rulewood as rw
from rulewood._cli.data import add_data_argument, read_data, rehearse
from rulewood._cli.messages import say
from rulewood._cli.options import add_job_options, given, names, or_none, refuse_without
from rulewood._cli.parser import Args, Commands, Options, Parser, add_command
from rulewood._cli.results import (
    add_itemset_result_options,
    add_rule_result_options,
    arranged,
    arranged_rules,
    check_files,
    deliver_itemsets,
    deliver_rules,
)
from rulewood._cli.statistics import add_statistics_options, with_statistics
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._transactions.transactions import Transactions

ITEM_OPTIONS = ("antecedent_items", "consequent_items", "across", "within")

_ITEMSETS_EXAMPLES = """
    rulewood itemsets baskets.csv --min-support 0.05 --sort count
    rulewood itemsets baskets.csv --min-count 20 --kind closed -o itemsets.parquet
"""
_RULES_EXAMPLES = """
    rulewood rules baskets.csv --top 20
    rulewood rules baskets.csv --min-support 0.01 --min-confidence 0.5 --non-redundant -o report.html
    rulewood rules orders.csv --transaction order_id --item product --top 20 --distinct customer
    rulewood rules orders.csv --transaction order_id --item product --top 20 --adjust basket_size
    rulewood rules deliveries.csv --table --target late --top 5 --consequent-items late=yes
"""


def register(commands: Commands) -> None:
    _register_itemsets(commands)
    _register_rules(commands)


def _add_search_options(parser: Parser, *, needs_support: bool) -> Options:
    group = parser.add_argument_group("search")
    floor = group.add_mutually_exclusive_group(required=needs_support)
    floor.add_argument(
        "--min-support", type=float, metavar="F", help="the least share of transactions, 0 to 1"
    )
    floor.add_argument("--min-count", type=int, metavar="N", help="the least number of transactions")
    group.add_argument("--max-size", type=or_none, metavar="N", help="the most items in a pattern, or none")
    group.add_argument("--max-results", type=int, metavar="N", help="stop past this many (default: 50000000)")
    return group


def add_item_options(group: Options) -> None:
    """The flags of `ITEM_OPTIONS`."""
    add = group.add_argument
    for flag, side in (("--antecedent-items", "left"), ("--consequent-items", "right")):
        add(flag, type=names, action="extend", metavar="A,B", help=f"the items allowed on the {side}")
    add("--across", metavar="COL", help="the two sides share no value of this item attribute")
    add("--within", metavar="COL", help="all items share one value of this item attribute")


def _register_itemsets(commands: Commands) -> None:
    parser = add_command(commands, "itemsets", _itemsets, _ITEMSETS_EXAMPLES)
    search = _add_search_options(parser, needs_support=True)
    search.add_argument("--kind", help="all (default), closed, maximal or generators")
    add_data_argument(parser)
    add_itemset_result_options(parser)
    add_job_options(parser)


def _itemsets(args: Args) -> None:
    """Find the frequent itemsets."""

    def mined(db: "Transactions") -> Any:
        return arranged(rw.mine_itemsets(db, **given(args, *_options_of(rw.mine_itemsets))), args)

    check_files(args, args.data)
    rehearse(mined, args)
    db = read_data(args.data, args)
    itemsets = mined(db)
    if remark := itemsets._patterns.origin.remark:
        say(remark)
    deliver_itemsets(itemsets, db, args)


def _register_rules(commands: Commands) -> None:
    parser = add_command(commands, "rules", _rules, _RULES_EXAMPLES)
    search = _add_search_options(parser, needs_support=False)
    add = search.add_argument
    add(
        "--top",
        dest="k",
        type=int,
        help="only the K best rules, of up to 4 items by default; needs no support",
    )
    add(
        "--rank-by",
        metavar="MEASURE",
        help="for --top: leverage (default), support, confidence, lift, basket_value, items_value or "
        "consequent_value",
    )
    add("--direction", help="for --top: positive (default), or negative for pairs that avoid each other")
    for side in ("consequent", "antecedent", "itemset"):
        add(f"--max-per-{side}", type=int, metavar="N", help=f"for --top: the most rules with one {side}")
    add("--min-confidence", type=float, metavar="F", help="the least confidence, 0 to 1")
    add("--min-lift", type=float, metavar="F", help="the least lift; with --adjust, the least adjusted lift")
    add(
        "--max-consequent",
        type=or_none,
        metavar="N",
        help="the most items on the right (default: 1), or none",
    )
    add_item_options(search)
    add("--non-redundant", action="store_true", help="leave out rules no more confident than a simpler one")
    add("--distinct", metavar="COL", help="add how many of this column's values hold each rule")
    add("--min-distinct", type=int, metavar="N", help="the least number of those values")
    add_data_argument(parser)
    add_statistics_options(parser)
    add_rule_result_options(parser)
    add_job_options(parser)


def _rules(args: Args) -> None:
    """Find association rules: all above a support, or the best K."""

    def mined(db: "Transactions") -> Any:
        search = rw.mine_rules if args.k is None else rw.top_rules
        rules = search(db, **given(args, *_options_of(search)))
        return arranged_rules(with_statistics(db, rules, args), args)

    if not given(args, "min_support", "min_count", "k"):
        raise InputError("say which rules to find, with --min-support F, --min-count N or --top K.")
    if args.k is None:
        shared = _options_of(rw.mine_rules)
        refuse_without("--top K", args, *(name for name in _options_of(rw.top_rules) if name not in shared))
    check_files(args, args.data)
    rehearse(mined, args)
    db = read_data(args.data, args)
    rules = mined(db)
    if remark := rules._patterns.origin.remark:
        say(remark)
    deliver_rules(rules, args)


def _options_of(call: Callable[..., Any]) -> list[str]:
    """Each has a flag, whose `dest` is its name."""
    return list(inspect.signature(call).parameters)[1:]
