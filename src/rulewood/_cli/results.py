"""How a result is arranged, and where it goes. The files to write are checked before any work."""

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, Literal

import rulewood as rw
from rulewood._cli.flags import Command, say
from rulewood._io.files import files_read, would_be_read
from rulewood._results.display import print_table
from rulewood._results.writing import SUFFIXES, write_csv, write_table
from rulewood._runtime.atomic_write import check_target, refuse_overwriting, replacing
from rulewood._runtime.errors import InputError, require, unknown_name

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_AXES = {"x": "support", "y": "confidence", "color": "lift"}


def add_file_flag(command: Command, name: str, help: str, suffixes: Collection[str] = ()) -> None:
    """A flag that names one file to write."""
    command.flag("results", name, str, help)
    command.reword(name, "FILE", help, lambda paths: _writable(paths[-1], suffixes))


def add_plot_flag(command: Command, what: str) -> None:
    add_file_flag(command, "plot", f"Draw {what} in a .png, .svg, .pdf or .jpg file.", _PICTURES)


def add_output_flags(command: Command) -> None:
    """-o for a table. Every command that writes a file checks it against those that it reads."""
    help = f"Write {', '.join(SUFFIXES[:-1])} or an .html report, instead of printing; may be repeated."
    command.flag("results", "output", list[str], help)
    command.reword(
        "output", "FILE", help, lambda paths: [p if p == "-" else _writable(p, SUFFIXES) for p in paths]
    )
    command.flag("results", "title", str, "The heading of an .html report.").metavar = "TEXT"
    command.checks += [partial(check_files, command), partial(_check_title, command)]


def add_table_flags(command: Command, plotted: str) -> None:
    """Those of a result that sorts, such as itemsets."""
    add_output_flags(command)
    command.flag("results", "measures", list[str], "Further measures to show.")
    command.flag(
        "results", "sort", list[str], "Measures or columns to sort by, highest first."
    ).metavar = "A,B"
    command.flag("results", "ascending", bool, "Sort lowest first.", False)
    add_plot_flag(command, plotted)
    command.checks.append(partial(_check_arrangement, command))


def add_rule_flags(command: Command) -> None:
    add_table_flags(command, "the rules")
    command.flag("results", "plot_kind", Literal["scatter", "graph", "matrix"], "The picture.", "scatter")
    for axis, default in _AXES.items():
        command.flag("results", f"plot_{axis}", str, f"The scatter's {axis}.", default).metavar = "MEASURE"


def check_files(command: Command, appended: Collection[str] = ()) -> None:
    """No output may replace an input, or lie where the next run would read it. `appended` may be replaced."""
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
        printed = os.fstat(sys.stdout.fileno())
        for path in (
            path for path in filter(os.path.isfile, inputs) if os.path.samestat(os.stat(path), printed)
        ):
            raise InputError(f"standard output goes to {path}, which is read as data. Write it elsewhere.")


def refuse_misspelt_measures(
    command: Command, measures: Collection[str], columns: Iterable[str] = ()
) -> None:
    """Before a long read. Which columns the result has is not known yet, so only a near miss is refused."""
    known = {*measures, *columns, *command.listed("group_by")}
    for flag in ("measures", "sort", *(f"plot_{axis}" for axis in _AXES)):
        for name in command.listed(flag):
            if name not in known and "_" not in name and get_close_matches(name, measures, cutoff=0.8):
                raise unknown_name("measure", name, measures, place=command.flags[flag].word)


def arranged(command: Command, table: Any) -> Any:
    """With the measures and the order asked for. What the result has to say of itself is said."""
    if remark := table._patterns.origin.remark:
        say(remark)
    table = table.with_measures(*command.listed("measures"))
    by = command.listed("sort")
    return table.sort(by, descending=not command.given.get("ascending")) if by else table


def deliver(command: Command, table: Any, as_text: Any = None) -> None:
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


def deliver_rules(command: Command, rules: rw.Rules) -> None:
    rules = arranged(command, rules)
    axes = {axis: name for axis in _AXES if (name := command.given.get(f"plot_{axis}"))}
    save_plot(command, command.given.get("plot_kind", "scatter"), rules, **axes)
    deliver(command, rules)


def save_plot(command: Command, kind: str, subject: object, **options: Any) -> None:
    """Draw `rulewood.plot.<kind>(subject)`, if --plot names a file."""
    if path := command.given.get("plot"):
        import matplotlib.pyplot as plt

        plt.switch_backend("agg")
        figure = getattr(rw.plot, kind)(subject, **options).figure
        try:
            with replacing(path) as draft:
                figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")
        finally:
            plt.close(figure)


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


def _check_title(command: Command) -> None:
    if not any(path.lower().endswith(".html") for path in command.listed("output")):
        command.refuse(["title"], "-o FILE.html")


def _check_arrangement(command: Command) -> None:
    axes = [f"plot_{axis}" for axis in _AXES]
    if "sort" not in command.given:
        command.refuse(["ascending"], "--sort")
    if "plot" not in command.given:
        command.refuse(["plot_kind", *axes], "--plot FILE")
    if command.given.get("plot_kind", "scatter") != "scatter":
        command.refuse(axes, "--plot-kind scatter")
