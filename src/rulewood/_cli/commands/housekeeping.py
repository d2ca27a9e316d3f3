"""The commands that give no table: `index` and `info`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rulewood as rw
from rulewood._cli.data import add_data_argument, are_indexes, read_data, wants_transforms
from rulewood._cli.destinations import add_plot_option, save_plot, writable
from rulewood._cli.messages import say
from rulewood._cli.options import add_job_options, given
from rulewood._cli.parser import Args, Commands, add_command
from rulewood._runtime.atomic_write import refuse_overwriting

_INDEX_EXAMPLES = """
    rulewood index baskets.csv -o baskets.rwi
    rulewood index orders.csv --transaction order_id --item product --keep store,customer -o orders.rwi
    rulewood index orders.rwi this_week.rwi -o orders.rwi
    rulewood rules orders.rwi --top 20 --distinct customer
"""
_INFO_EXAMPLES = """
    rulewood info
    RULEWOOD_SIMD=portable rulewood info
"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "index", _index, _INDEX_EXAMPLES)
    add_data_argument(parser)
    parser.add_argument(
        "-o", "--output", type=writable(), required=True, metavar="INDEX", help="the file to write"
    )
    add_plot_option(parser, "the most frequent items")
    add_job_options(parser)
    add_command(commands, "info", _info, _INFO_EXAMPLES)


def _index(args: Args) -> None:
    """Save the data as an index, which every command opens at once.

    A log is indexed in bounded memory, whatever its size. So are several indexes, which are joined in order;
    the result may replace one of them.
    """
    saved = are_indexes(args.data)
    refuse_overwriting([] if saved else args.data, [args.output, args.plot])
    refuse_overwriting(args.data, [args.plot])
    changes = wants_transforms(args) or (saved and args.where)
    if not (saved or args.transaction):
        read_data(args.data, args).save(args.output, **given(args, "progress"))
    elif not changes:
        read_data(args.data, args, out=args.output)
    else:
        with TemporaryDirectory(
            prefix=".rulewood", dir=Path(args.output).parent, ignore_cleanup_errors=True
        ) as folder:
            read_data(args.data, args, out=Path(folder, "index")).save(args.output, **given(args, "progress"))
    db = rw.load(args.output)
    say(f"saved {len(db):,} transactions of {len(db._vocabulary):,} items in {args.output}.")
    if args.plot:
        save_plot(args.plot, "item_frequency", db)


def _info(_: Args) -> None:
    """Show the version, and the instruction sets that this CPU can use."""
    for name, value in rw.info().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")
