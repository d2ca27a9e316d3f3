"""DATA: the transactions that a command works on, in any of their shapes."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import rulewood as rw
from rulewood._cli.options import (
    add_file_options,
    file_options,
    flag_of,
    given,
    job_options,
    names,
    number_or_name,
    refuse_without,
)
from rulewood._cli.parser import Args, Parser
from rulewood._cli.transforms import NAMING_KEPT_COLUMNS, add_transform_options, transformed
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._transactions.transactions import Transactions

_NAMING_KEPT = ("group_by", "distinct", "cluster", "adjust", "weight", "customer", *NAMING_KEPT_COLUMNS)
_LOG = "a log (--transaction COL --item COL)"


def add_data_argument(parser: Parser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="files, a folder, a saved index, or - for stdin"
    )
    add_shape_options(parser)


def add_shape_options(parser: Parser) -> None:
    group = parser.add_argument_group("shape of the data (default: a basket a line, or a saved index)")
    shapes = group.add_mutually_exclusive_group()
    shapes.add_argument(
        "--transaction",
        type=names,
        action="extend",
        metavar="COL",
        help="a log with a row per item bought: its id column, or several as a,b",
    )
    group.add_argument("--item", metavar="COL", help="the log's item column")
    group.add_argument(
        "--keep", type=names, action="extend", metavar="A,B", help="further columns of the log"
    )
    shapes.add_argument("--onehot", action="store_true", help="a table with a yes/no column per item")
    group.add_argument(
        "--items", type=names, action="extend", metavar="A,B", help="the one-hot columns to use"
    )
    shapes.add_argument("--table", action="store_true", help="a record a row, with items like colour=red")
    group.add_argument("--target", metavar="COL", help="the table's class column")
    group.add_argument(
        "--bins",
        type=_bins,
        action="append",
        help="how to cut the table's numbers: mdl, a number of bins, or COL=CUT,CUT once per column",
    )
    add_file_options(parser)
    add_transform_options(parser)


def read_data(sources: Sequence[str], args: Args, **overrides: Any) -> "Transactions":
    """`overrides` are further keywords for the call that reads this shape."""
    return transformed(_read_shape(sources, args, **overrides), args)


def _read_shape(sources: Sequence[str], args: Args, **overrides: Any) -> "Transactions":
    _check_shape(args)
    if (db := _saved_index(sources)) is not None:
        if args.transaction or args.onehot or args.table:
            raise InputError(
                f"{sources[0]} is a saved index, which has its shape. Give it without those options."
            )
        return db
    source = sources[0] if len(sources) == 1 else list(sources)
    options = {**file_options(args), **job_options(args), **overrides}
    if args.transaction:
        ids = args.transaction[0] if len(args.transaction) == 1 else args.transaction
        return rw.from_log(source, transaction=ids, item=args.item, keep=_kept_columns(args), **options)
    refuse_without(f"{_LOG} or the saved index of one", args, *_named_columns(args))
    if args.onehot:
        return rw.from_onehot(source, **given(args, "items"), **options)
    if args.table:
        return rw.from_table(source, target=args.target, **{"bins": _merged(args.bins), **options})
    return rw.from_baskets(source, **options)


def rehearse(work: Callable[["Transactions"], object], args: Args) -> None:
    """Do a command's work on no transactions, so that the library refuses a bad option before a long read."""
    import pyarrow as pa

    _check_shape(args)
    kept = _kept_columns(args)
    transaction, item = (name + "_" * max(map(len, kept), default=0) for name in ("transaction", "item"))
    empty = dict.fromkeys([transaction, item, *kept], pa.nulls(0, pa.string()))
    with warnings.catch_warnings(action="ignore"):
        work(rw.from_log(pa.table(empty), transaction=transaction, item=item, keep=kept))


def _check_shape(args: Args) -> None:
    if (args.transaction is None) != (args.item is None):
        raise InputError(f"a log needs {flag_of('item' if args.transaction else 'transaction')} COL as well.")
    if not args.transaction:
        refuse_without(_LOG, args, "keep")
    if not args.onehot:
        refuse_without("--onehot", args, "items")
    if not args.table:
        refuse_without("--table", args, "target", "bins")


def _saved_index(sources: Sequence[str]) -> "Transactions | None":
    from rulewood._open_saved import is_index

    for path in (path for path in sources if path != "-" and is_index(path)):
        if len(sources) > 1:
            raise InputError(
                f"{path} is a saved index, which cannot be joined with other files. Give it alone."
            )
        return rw.load(path)
    return None


def _kept_columns(args: Args) -> list[str]:
    from rulewood._tables.core.names import folded

    wanted = chain(args.keep or (), *_named_columns(args).values())
    return list({folded(name): name for name in wanted}.values())


def _named_columns(args: Args) -> dict[str, list[str]]:
    """The kept columns that each flag names; a log keeps them without --keep."""
    named = {}
    for flag, value in given(args, *_NAMING_KEPT).items():
        listed = [value] if isinstance(value, str) else value or ()
        if columns := [name for name in listed if (flag, name) != ("adjust", "basket_size")]:
            named[flag] = columns
    return named


def _bins(text: str) -> int | str | dict[str, list[float]]:
    column, equals, cuts = text.rpartition("=")
    if not equals:
        return number_or_name(text)
    try:
        return {column: [float(cut) for cut in cuts.split(",") if cut.strip()]}
    except ValueError:
        raise argparse.ArgumentTypeError(f"cuts are numbers, as in {column}=2.5,7, not {cuts!r}") from None


def _merged(bins: list[Any] | None) -> Any:
    if bins is None or len(bins) == 1:
        return bins and bins[0]
    if not all(isinstance(cuts, dict) for cuts in bins):
        raise InputError("--bins can be given again only as COL=CUT,CUT, once per column.")
    return {column: cuts for one in bins for column, cuts in one.items()}
