"""The flags that give DATA a product table, other items or later trips."""

import argparse
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rulewood._cli.options import flag_of, given, job_options, names, number_or_name, refuse_without
from rulewood._cli.parser import Args, Parser
from rulewood._cli.side_files import with_likely_options
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._transactions.transactions import Transactions

# The flags that name a kept column.
NAMING_KEPT_COLUMNS = ("next_by", "next_time")
_UNITS = {
    "seconds": "s|secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "h|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
}


def add_transform_options(parser: Parser) -> None:
    add = parser.add_argument_group("items").add_argument
    add("--item-table", metavar="FILE", help="a table with a row per item, and its attributes")
    add("--item-id", metavar="COL", help="that table's id column (default: the first)")
    add("--item-sheet", type=number_or_name, metavar="SHEET", help="that table's sheet, in a workbook")
    add("--label", metavar="COL", help="the attribute to show beside each item's id")
    add(
        "--roll-up",
        type=names,
        action="extend",
        metavar="COL",
        help="use this attribute's values as the items",
    )
    add(
        "--keep-items",
        action="store_true",
        default=None,
        help="for --roll-up: add the values beside the items",
    )
    add("--absent", type=names, action="extend", metavar="A,B", help="add !A to each transaction without A")
    add = parser.add_argument_group("later trips, as items like next:milk").add_argument
    add("--next-by", metavar="COL", help="the log's customer column")
    add("--next-time", metavar="COL", help="the log's date or time column")
    add(
        "--next-within",
        type=_window,
        metavar="SPAN",
        help="such as 30d or 12h, or a number (default: the next trip)",
    )
    add("--next-new-only", action="store_true", default=None, help="leave out what the trip itself holds")


def transformed(db: "Transactions", args: Args) -> "Transactions":
    """In the one order in which all of them go together."""
    options = job_options(args)
    if args.item_table is None:
        refuse_without("--item-table FILE", args, "item_id", "item_sheet", "label")
    else:
        db = _with_item_table(db, args)
    if args.roll_up is None:
        refuse_without("--roll-up COL", args, "keep_items")
    else:
        db = db.roll_up(args.roll_up, **given(args, "keep_items"), **options)
    if args.absent is not None:
        db = db.with_absent(args.absent, **options)
    if not given(args, "next_by", "next_time", "next_within", "next_new_only"):
        return db
    for name in NAMING_KEPT_COLUMNS:
        if getattr(args, name) is None:
            raise InputError(f"later trips need {flag_of(name)} COL as well.")
    return db.with_next(
        by=args.next_by,
        time=args.next_time,
        within=args.next_within,
        new_only=bool(args.next_new_only),
        **options,
    )


def _with_item_table(db: "Transactions", args: Args) -> "Transactions":
    def read(**options: Any) -> "Transactions":
        sheet = 0 if args.item_sheet is None else args.item_sheet
        return db.with_items(
            args.item_table, item=args.item_id, label=args.label, sheet=sheet, **options, **job_options(args)
        )

    return with_likely_options(read, given(args, "sep", "encoding"))


def _window(text: str) -> timedelta | float:
    for unit, spellings in _UNITS.items():
        if match := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?(?:{spellings})", text.strip().lower()):
            return timedelta(**{unit: float(match[1])})
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number, or a span such as 30d, 2w, 12h or 90min, not {text!r}"
        ) from None
