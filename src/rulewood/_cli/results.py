"""How a result is arranged, and where it goes. The files to write are checked before any work."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import rulewood as rw
from rulewood._cli.flags import RUN_OPTIONS, Command, Flag, say, switch
from rulewood._io.files import files_read, would_be_read
from rulewood._results.display import print_table
from rulewood._results.writing import SUFFIXES, write_csv, write_table
from rulewood._runtime.atomic_write import check_target, refuse_overwriting, replacing
from rulewood._runtime.errors import InputError, require, unknown_name
from rulewood._runtime.job import Job

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_AXES = {"plot_x": "support", "plot_y": "confidence", "plot_color": "lift"}

SORT_FLAGS = [
    Flag("sort", list[str], "Measures or columns to sort by, highest first.", "A,B"),
    switch("ascending", "Sort lowest first."),
]


def file_flag(name: str, help: str, suffixes: Collection[str] = (), required: bool = False) -> Flag:
    """A flag that names one file to write."""
    return Flag(name, str, help, "FILE", lambda paths: _writable(paths[-1], suffixes), required=required)


def plot_flag(subject: str) -> Flag:
    return file_flag("plot", f"Draw {subject} in a .png, .svg, .pdf or .jpg file.", _PICTURES)


OUTPUT_FLAGS = [
    Flag(
        "output",
        list[str],
        f"Write {', '.join(SUFFIXES[:-1])} or an .html report, instead of printing; may be repeated.",
        "FILE",
        lambda paths: [path if path == "-" else _writable(path, SUFFIXES) for path in paths],
    ),
    Flag("title", str, "The heading of an .html report.", "TEXT"),
]
_PATTERN_FLAGS = [*OUTPUT_FLAGS, Flag("measures", list[str], "Further measures to show."), *SORT_FLAGS]
ITEMSET_FLAGS = [*_PATTERN_FLAGS, plot_flag("the most frequent items")]
RULE_FLAGS = [
    *_PATTERN_FLAGS,
    plot_flag("the rules"),
    Flag("plot_kind", Literal["scatter", "graph", "matrix"], "The picture.", default="scatter"),
    *(Flag(name, str, f"The scatter's {name[5:]}.", "MEASURE", default=_AXES[name]) for name in _AXES),
]


def check(command: Command, appended: Collection[str] = ()) -> None:
    """No output may replace an input, or lie where the next run would read it. `appended` may be replaced."""
    Job("checking", **command.chosen(*RUN_OPTIONS))
    sources = [path for paths in command.files.values() for path in paths] + command.listed("item_table")
    outputs = [path for name in ("output", "plot", "sql") for path in command.listed(name) if path != "-"]
    if sources.count("-") > 1:
        raise InputError("standard input can be read only once, so only one file may be given as -.")
    for folder in filter(os.path.isdir, sources):
        for path in (path for path in outputs if would_be_read(path, folder)):
            raise InputError(
                f"{path} lies among the data of {folder}, which it would change. Write it elsewhere."
            )
    inputs = [path for path in files_read(sources) if path not in appended]
    refuse_overwriting(inputs, outputs)
    with suppress(OSError):  # Standard output need not be a file.
        for path in filter(os.path.isfile, inputs):
            if os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno())):
                raise InputError(
                    f"standard output goes to {path}, which is read as data. Write it elsewhere."
                )
    if not any(path.lower().endswith(".html") for path in outputs):
        command.refuse(["title"], "-o FILE.html")
    if "sort" not in command.given:
        command.refuse(["ascending"], "--sort")
    if "plot" not in command.given:
        command.refuse(["plot_kind", *_AXES], "--plot FILE")
    if command.given.get("plot_kind", "scatter") != "scatter":
        command.refuse(_AXES, "--plot-kind scatter")


def refuse_misspelt(command: Command, measures: Collection[str], columns: Collection[str] = ()) -> None:
    """Before a long read. Which columns the result has is not known yet, so only a near miss is refused."""
    known = {*measures, *columns, *command.listed("group_by")}
    for flag in ("measures", "sort", *_AXES):
        for name in command.listed(flag):
            if name not in known and "_" not in name and get_close_matches(name, measures, cutoff=0.8):
                raise unknown_name("measure", name, measures, place=command.flags[flag].word)


def deliver(command: Command, table: Any, picture: str = "scatter", subject: object = None) -> None:
    """Arrange a result, draw it or else `subject`, and write it. What it has to say of itself is said."""
    if remark := table._patterns.origin.remark:
        say(remark)
    table = table.with_measures(*command.listed("measures"))
    if by := command.listed("sort"):
        table = table.sort(by, descending=not command.given.get("ascending"))
    draw(command, command.given.get("plot_kind", picture), table if subject is None else subject)
    write(command, table)


def write(command: Command, table: Any, as_text: Any = None) -> None:
    """Write the files that -o names, or else print. `as_text` stands for the table in CSV and on screen."""
    as_text = table if as_text is None else as_text
    # Files come first, because a closed pipe ends the command.
    for path in sorted(command.listed("output") or ["-"], key=lambda path: path == "-"):
        if path != "-":
            is_text = path.lower().endswith((".csv", ".tsv"))
            write_table(as_text if is_text else table, path, **command.chosen("title"))
        elif sys.stdout.isatty():
            print_table(as_text, sys.stdout)
        else:
            write_csv(as_text, sys.stdout.buffer)


def draw(command: Command, picture: str, subject: object) -> None:
    """Save `rulewood.plot.<picture>(subject)`, if --plot names a file."""
    if path := command.given.get("plot"):
        import matplotlib.pyplot as plt

        plt.switch_backend("agg")
        axes = {name.removeprefix("plot_"): measure for name, measure in command.chosen(*_AXES).items()}
        figure = getattr(rw.plot, picture)(subject, **axes).figure
        command.cleanup.callback(plt.close, figure)
        with replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")


def _writable(path: str, suffixes: Collection[str]) -> str:
    if path == "-":
        raise ValueError("needs a file, not standard output")
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in one of {', '.join(suffixes)}")
    if not os.access(folder := check_target(path).parent, os.W_OK):
        raise InputError(f"cannot write {path}: there is no permission to write in {folder}.")
    if suffixes is _PICTURES:
        require("matplotlib", extra="plot")
    return path
