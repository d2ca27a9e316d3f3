"""The command that goes from a log to a short list of rules: `discover`."""

from typing import TYPE_CHECKING, Any

import rulewood as rw
from rulewood._cli.commands.mining import ITEM_OPTIONS, add_item_options
from rulewood._cli.data import add_data_argument, read_data, rehearse
from rulewood._cli.messages import say
from rulewood._cli.options import add_job_options, given, job_options
from rulewood._cli.parser import Args, Commands, add_command
from rulewood._cli.results import add_rule_result_options, arranged_rules, check_files, deliver_rules
from rulewood._cli.statistics import add_adjust_option

if TYPE_CHECKING:
    from rulewood._transactions.transactions import Transactions

_OPTIONS = ("k", "customer", "adjust", "alpha", "min_lift", "max_size", "seed", *ITEM_OPTIONS)
_EXAMPLES = """
    rulewood discover baskets.csv
    rulewood discover orders.csv --transaction order_id --item product --customer customer
    rulewood discover orders.rwi --top 20 --adjust basket_size,store --across category -o report.html
"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "discover", _discover, _EXAMPLES)
    search = parser.add_argument_group("search")
    add = search.add_argument
    add("--top", dest="k", type=int, help="the most rules to give (default: 50)")
    add("--customer", metavar="COL", help="the log's column whose transactions are not independent")
    add_adjust_option(search, ", or none (default: basket_size)")
    add("--alpha", type=float, metavar="F", help="the accepted chance of any false rule (default: 0.05)")
    add("--min-lift", type=float, metavar="F", help="the least adjusted lift (default: 1.1)")
    add("--max-size", type=int, metavar="N", help="the most items in a rule, 2 to 5 (default: 3)")
    add("--seed", type=int, metavar="N", help="for the split into halves (default: 0)")
    add_item_options(search)
    add_data_argument(parser)
    add_rule_result_options(parser)
    add_job_options(parser)


def _discover(args: Args) -> None:
    """Find the strongest rules that chance, basket size and simpler rules do not explain."""

    def discovered(db: "Transactions") -> Any:
        return arranged_rules(rw.discover(db, **given(args, *_OPTIONS), **job_options(args)), args)

    check_files(args, args.data)
    rehearse(discovered, args)
    rules = discovered(read_data(args.data, args))
    if remark := rules._patterns.origin.remark:
        say(remark)
    deliver_rules(rules, args)
