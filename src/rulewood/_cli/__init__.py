"""The `rulewood` command: finding the one that is asked for, and how it ends."""

import atexit
import errno
import gc
import inspect
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pkgutil import resolve_name

from rulewood._cli.flags import Command, did_you_mean, say
from rulewood._runtime.errors import InputError, RulewoodWarning
from rulewood._version import __version__

# Each command's function, which is imported only when it runs, and its summary.
COMMANDS = {
    "discover": ("rules:discover", "find the rules that are true, and say what explains the others"),
    "segments": ("trees:segments", "find where in a table an outcome is unusual, and not by chance"),
    "tree": ("trees:tree", "grow a decision tree, and test it on rows held out"),
    "predict": ("trees:predict", "apply a saved tree to a table"),
    "rules": ("rules:rules", "find association rules: all above a support, or the best K"),
    "itemsets": ("rules:itemsets", "find the frequent itemsets"),
    "assess": ("rules:assess", "count given rules on the data, and give their measures"),
    "lift": ("rules:lift", "count given itemsets, and give the least lift over all ways to split each"),
    "compare": ("rules:compare", "tell whether rules got weaker, got stronger or held"),
    "recommend": ("rules:recommend", "give each transaction the best items that it lacks"),
    "matches": ("rules:matches", "list the transactions that hold each rule, or just miss it"),
    "index": ("rules:index", "save the data as an index, which every command opens at once"),
    "info": ("rules:info", "show the version, and the instruction sets that this CPU can use"),
}
_HELP = """\
usage: rulewood COMMAND [options]

Exact association rules and decision trees.

commands:
{commands}

examples:
  rulewood discover orders.csv -o report.html
  rulewood rules baskets.csv --top 20
  rulewood tree deliveries.csv --target late

rulewood COMMAND --help lists a command's options, and rulewood --version gives the version."""

_NO_MEMORY, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Without `argv` it takes itself for the whole process."""
    _prepare_output()
    # This closes last, when no traceback holds an index open: Windows cannot remove one that is.
    with ExitStack() as cleanup:
        try:
            if argv is None:
                _prepare_process()
            _run(sys.argv[1:] if argv is None else list(argv), cleanup)
            sys.stdout.flush()
            return 0
        except SystemExit as leaving:
            return int(leaving.code or 0)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except (InputError, ImportError) as error:
            say(f"error: {error}")
            return _BAD_INPUT
        except MemoryError:
            say("error: out of memory. Ask for fewer results, or save a large log with rulewood index first.")
            return _NO_MEMORY
        except OSError as error:
            _discard_output()
            if _is_closed_pipe(error):
                return 0
            say(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
            return _BAD_INPUT


def _run(argv: list[str], cleanup: ExitStack) -> None:
    name, *words = argv or ["--help"]
    if name in ("-h", "--help"):
        listed = (f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
        return print(_HELP.format(commands="\n".join(listed)))
    if name == "--version":
        return print(f"rulewood {__version__}")
    if name not in COMMANDS:
        near = did_you_mean(name, COMMANDS)
        raise InputError(f"there is no command {name}{near}. It comes first; see rulewood --help.")
    path, summary = COMMANDS[name]
    run = resolve_name(f"{__name__}.{path}")
    details = re.sub(r"(?m)^ *(rulewood \w+ )", r"  \1", inspect.getdoc(run) or "")
    command = Command(name, f"{summary[0].upper()}{summary[1:]}.\n\n{details}", words, cleanup)
    with warnings.catch_warnings(action="default", category=RulewoodWarning), command.spelling():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        run(command)


def _prepare_process() -> None:
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            # Leaving by an exception removes temporary files.
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    # Importing makes many objects and no garbage, and nothing is gained by collecting on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        import pyarrow as pa

        # pyarrow looks for pandas once, at its first conversion. That import takes longer than a small job.
        sys.meta_path.insert(0, hider := _WithoutPandas())
        pa.array([0])
        sys.meta_path.remove(hider)


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _prepare_output() -> None:
    """A file or a pipe gets UTF-8 on every system. A terminal gets escapes for what it cannot show."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "backslashreplace"))
        elif isinstance(stream, io.TextIOWrapper):
            chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would complain of the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
