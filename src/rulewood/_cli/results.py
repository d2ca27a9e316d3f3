"""How a result is arranged, and where it goes."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

from rulewood._cli.destinations import add_plot_option, save_plot, writable
from rulewood._cli.options import given, names, refuse_without
from rulewood._cli.parser import Args, Options, Parser
from rulewood._runtime.atomic_write import refuse_overwriting
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._results.base import PatternTable
    from rulewood._results.tables import Rules

Table = TypeVar("Table", bound="PatternTable")

_AXES = {"x": "support", "y": "confidence", "color": "lift"}


def add_output_option(options: Options) -> None:
    options.add_argument(
        "-o",
        "--output",
        type=_table_file,
        action="append",
        metavar="FILE",
        help="a .csv, .tsv, .parquet, .json, .xlsx or .html file; may be repeated (default: standard output)",
    )


def add_itemset_result_options(parser: Parser) -> None:
    add_plot_option(_add_result_options(parser), "the most frequent items")


def add_rule_result_options(parser: Parser) -> None:
    group = _add_result_options(parser)
    add_plot_option(group, "the rules")
    group.add_argument("--plot-kind", choices=["scatter", "graph", "matrix"], help="(default: scatter)")
    for axis, default in _AXES.items():
        group.add_argument(f"--plot-{axis}", metavar="MEASURE", help=f"of the scatter (default: {default})")


def check_files(args: Args, data: list[str], *others: str) -> None:
    """Refuse to write over the data, or to read standard input twice."""
    refuse_overwriting(
        [*data, *given(args, "item_table").values()], [*(args.output or ()), *given(args, "plot").values()]
    )
    if not any(path.lower().endswith(".html") for path in args.output or ()):
        refuse_without("-o FILE.html", args, "title")
    if [*data, *others].count("-") > 1:
        raise InputError("standard input can be read only once, so only one file may be given as -.")


def arranged(table: Table, args: Args) -> Table:
    table = table.with_measures(*args.measures or ())
    if not args.sort:
        refuse_without("--sort", args, "ascending")
        return table
    return table.sort(args.sort, descending=not args.ascending)


def arranged_rules(rules: "Rules", args: Args) -> "Rules":
    """As `arranged`; also refuses plot options that do not suit these rules."""
    axes = [f"plot_{axis}" for axis in _AXES]
    if not args.plot:
        refuse_without("--plot FILE", args, "plot_kind", *axes)
    if args.plot_kind not in (None, "scatter"):
        refuse_without("--plot-kind scatter", args, *axes)
    for name in given(args, *axes).values():
        rules[:0][name]
    return arranged(rules, args)


def deliver(table: Any, args: Args) -> None:
    """Write rules, itemsets or an Arrow table to the files named by -o, else to standard output."""
    from rulewood._results.display import print_table
    from rulewood._results.writing import write_csv, write_table

    for path in args.output or ["-"]:
        if path != "-":
            write_table(table, path, **given(args, "title"))
        elif sys.stdout.isatty():
            print_table(table, sys.stdout)
        else:
            write_csv(table, sys.stdout.buffer)


def deliver_rules(rules: "Rules", args: Args) -> None:
    # The picture comes first, because a closed pipe ends the command.
    if args.plot:
        axes = {axis: name for axis in _AXES if (name := getattr(args, f"plot_{axis}"))}
        save_plot(args.plot, args.plot_kind or "scatter", rules, **axes)
    deliver(rules, args)


def deliver_itemsets(itemsets: "PatternTable", db: object, args: Args) -> None:
    if args.plot:
        save_plot(args.plot, "item_frequency", db)
    deliver(itemsets, args)


def _add_result_options(parser: Parser) -> Options:
    group = parser.add_argument_group("results")
    add_output_option(group)
    group.add_argument("--title", metavar="TEXT", help="the heading of an .html report")
    group.add_argument(
        "--measures", type=names, action="extend", metavar="A,B", help="further measures to show"
    )
    group.add_argument(
        "--sort", type=names, metavar="A,B", help="measures or columns to sort by, highest first"
    )
    group.add_argument("--ascending", action="store_const", const=True, help="sort lowest first")
    return group


def _table_file(path: str) -> str:
    from rulewood._results.writing import SUFFIXES

    return path if path == "-" else writable(*SUFFIXES)(path)
