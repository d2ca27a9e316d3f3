"""The `rulewood` command. Each family of commands is a module with a `register(commands)`.

These modules import nothing heavy until a command runs, so that help and refusals come at once.
"""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from rulewood._cli.commands import assessment, discover, housekeeping, matching, mining, trees
from rulewood._cli.messages import say
from rulewood._cli.parser import Parser
from rulewood._runtime.errors import InputError, RulewoodWarning, command_flags
from rulewood._version import __version__

_NO_MEMORY, _BAD_INPUT, _INTERRUPTED = 1, 2, 130

_EXAMPLES = """\
examples:
  rulewood discover orders.csv --transaction order_id --item product --customer customer
  rulewood rules baskets.csv --min-support 0.01 --min-confidence 0.5 -o report.html
  rulewood assess orders.csv rules.txt --transaction order_id --item product
  rulewood tree deliveries.csv --target late

rulewood COMMAND --help lists a command's options."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    _prepare_output()
    try:
        status = _run(sys.argv[1:] if argv is None else list(argv))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        _discard_output()
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemoryError:
        say("error: out of memory. Ask for fewer results, or save a large log with `rulewood index` first.")
        return _NO_MEMORY
    except OSError as error:
        say(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        _discard_output()
        return _BAD_INPUT


def build_parser() -> Parser:
    description = "Exact association rules and decision trees."
    parser = Parser(prog="rulewood", description=description, epilog=_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"rulewood {__version__}")
    for family in (discover, assessment, mining, matching, trees, housekeeping):
        family.register(parser.commands)
    return parser


def _run(argv: list[str]) -> int:
    try:
        command, args = build_parser().parse_command(argv)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    outside = command_flags.set(command.flags)
    with warnings.catch_warnings():
        warnings.simplefilter("default", RulewoodWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            args.run(args)
        except (InputError, ImportError) as error:
            say(f"error: {error}")
            return _BAD_INPUT
        finally:
            command_flags.reset(outside)
    return 0


def _prepare_output() -> None:
    """Neither a closed standard output nor an item that it cannot encode should end a command."""
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would complain of the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
