"""DATA: the transactions that a command works on, in any of their shapes."""

import argparse
import os
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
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
    from rulewood._loaders.log.where import Comparisons
    from rulewood._transactions.transactions import Transactions

_NAMING_KEPT = ("group_by", "distinct", "cluster", "adjust", "weight", "customer", *NAMING_KEPT_COLUMNS)
_BASKET_OPTIONS = ("column", "item_sep", "id_column", "keep_blank")
_LOG = "a log (--transaction COL --item COL)"


def add_data_argument(parser: Parser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="files, a folder, saved indexes, or - for stdin"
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
    group.add_argument("--value", metavar="COL", help="the log's amount for each row, such as the price paid")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="a log's or table's decimal mark, . or , (default: found)",
    )
    group.add_argument(
        "--where",
        action="append",
        metavar="'COL OP VALUE'",
        help="only the log's rows, or the index's transactions, that pass; OP is =, !=, <, <=, > or >=",
    )
    group.add_argument("--column", metavar="COL", help="the column whose cell holds a whole basket")
    group.add_argument("--item-sep", metavar="SEP", help="what joins the items in such a cell")
    group.add_argument(
        "--id-column",
        type=names,
        action="extend",
        metavar="COL",
        help="a column of the baskets that holds no items, or several as a,b",
    )
    group.add_argument(
        "--keep-blank", action="store_true", default=None, help="a blank line is an empty basket"
    )
    group.add_argument("--drop-items", type=names, action="extend", metavar="A,B", help="items to leave out")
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


def wants_transforms(args: Args) -> bool:
    transforms = Parser()
    add_transform_options(transforms)
    return any(getattr(args, name) != default for name, default in vars(transforms.parse_args([])).items())


def _read_shape(sources: Sequence[str], args: Args, **overrides: Any) -> "Transactions":
    _check_shape(args)
    if are_indexes(sources):
        return _read_indexes(sources, args, **overrides)
    source = sources[0] if len(sources) == 1 else list(sources)
    options = {**file_options(args), **job_options(args), **given(args, "drop_items", "decimal"), **overrides}
    if args.transaction:
        ids = args.transaction[0] if len(args.transaction) == 1 else args.transaction
        options |= {
            **given(args, "value"),
            "keep": _kept_columns(args),
            "where": _comparisons(args),
        }
        return rw.from_log(source, transaction=ids, item=args.item, **options)
    refuse_without(f"{_LOG} or the saved index of one", args, "where", *_named_columns(args))
    if args.onehot:
        return rw.from_onehot(source, **given(args, "items"), **options)
    if args.table:
        return rw.from_table(source, target=args.target, **{"bins": _merged(args.bins), **options})
    return rw.from_baskets(source, **given(args, *_BASKET_OPTIONS), **options)


def are_indexes(sources: Sequence[str]) -> bool:
    from rulewood._transactions.index_file import is_index

    saved = {path: path != "-" and is_index(path) for path in sources}
    if len(set(saved.values())) > 1:
        index, other = max(saved, key=saved.__getitem__), min(saved, key=saved.__getitem__)
        fault = "is not" if other == "-" or os.path.exists(other) else "does not exist"
        raise InputError(
            f"{index} is a saved index, but {other} {fault}. To join data to an index, save it with "
            "rulewood index first."
        )
    return any(saved.values())


def _read_indexes(sources: Sequence[str], args: Args, out: str | None = None) -> "Transactions":
    if args.transaction or args.onehot or args.table:
        raise InputError(
            f"{sources[0]} is a saved index, which has its shape. Give it without those options."
        )
    refuse_without("data that is not yet a saved index", args, "drop_items", *_BASKET_OPTIONS)
    where = _comparisons(args)
    db = rw.concat(sources, out=out, **job_options(args)) if len(sources) > 1 or out else rw.load(sources[0])
    if where is None:
        return db
    if not db._kept_names:
        raise InputError(
            f"--where filters an index by its kept columns, but {sources[0]} has none. Index with --keep."
        )
    from rulewood._loaders.log.where import passes, warn_none_passes

    tested = [position for _, position in where.columns(db._kept_names, f"the kept columns of {sources[0]}")]
    passing = passes(where, db.attributes.select(tested))
    if not passing.any():
        warn_none_passes(where)
    return db.filter(passing, **job_options(args))


def rehearse(work: Callable[["Transactions"], object], args: Args) -> None:
    """Do a command's work on no transactions, so that the library refuses a bad option before a long read."""
    import pyarrow as pa

    _check_shape(args)
    _comparisons(args)
    # An index opens at once, and may have values and item attributes that no flag shows.
    if are_indexes(args.data if "data" in args else [args.before]):
        return
    if args.item_table is not None and not os.path.isfile(args.item_table):
        return  # A pipe can be read only once.
    kept = _kept_columns(args)
    transaction, item, value = (
        name + "_" * max(map(len, kept), default=0) for name in ("id", "item", "value")
    )
    empty = {transaction: pa.nulls(0, pa.string()), item: pa.nulls(0, pa.string())}
    empty |= dict.fromkeys([value, *kept], pa.nulls(0, pa.float64()))
    if isinstance(args.next_within, timedelta) and args.next_time in kept:
        empty[args.next_time] = pa.nulls(0, pa.timestamp("us"))
    with warnings.catch_warnings(action="ignore"):
        db = rw.from_log(
            pa.table(empty), transaction=transaction, item=item, keep=kept, value=args.value and value
        )
        work(transformed(db, args))


def _check_shape(args: Args) -> None:
    if (args.transaction is None) != (args.item is None):
        raise InputError(f"a log needs {flag_of('item' if args.transaction else 'transaction')} COL as well.")
    if not args.transaction:
        refuse_without(_LOG, args, "keep", "value")
    if not (args.transaction or args.table):
        refuse_without(f"{_LOG} or --table", args, "decimal")
    if not args.onehot:
        refuse_without("--onehot", args, "items")
    if args.table:
        refuse_without("baskets, a log or --onehot", args, "drop_items")
    else:
        refuse_without("--table", args, "target", "bins")
    if args.transaction or args.onehot or args.table:
        refuse_without("baskets, and not with --transaction, --onehot or --table", args, *_BASKET_OPTIONS)


def _comparisons(args: Args) -> "Comparisons | None":
    from rulewood._loaders.log.where import Comparisons

    return Comparisons.parse(args.where) if args.where else None


def _kept_columns(args: Args) -> list[str]:
    from rulewood._io.cells import folded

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
