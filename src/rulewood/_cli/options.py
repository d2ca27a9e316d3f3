"""Options that several commands share. An option that is not given keeps the library's default."""

import argparse
import csv
from typing import Any

from rulewood._cli.parser import Args, Parser
from rulewood._runtime.errors import InputError

# argparse takes None to mean that an option was not given.
_NONE = object()


def given(args: Args, *options: str) -> dict[str, Any]:
    """Those of these options that the user gave, as keywords."""
    values = {name: getattr(args, name, None) for name in options}
    return {name: None if value is _NONE else value for name, value in values.items() if value is not None}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def refuse_without(needed: str, args: Args, *options: str) -> None:
    """Refuse options that would do nothing, rather than let the user think that they applied."""
    for option in given(args, *options):
        raise InputError(f"{flag_of(option)} applies only with {needed}.")


def or_none(text: str) -> object:
    """The type of an option that takes a whole number, a name, or `none` for Python's None."""
    return _NONE if text.lower() == "none" else number_or_name(text)


def names(text: str) -> list[str]:
    """The type of an option like `a,b`. A name that holds a comma is quoted, as in CSV."""
    try:
        cells = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise argparse.ArgumentTypeError(f"cannot split {text!r} at its commas: {error}") from None
    if listed := [cell.strip() for cell in cells if cell.strip()]:
        return listed
    raise argparse.ArgumentTypeError("expected one or more names, such as a,b")


def add_file_options(parser: Parser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--sep", help=r"the separator, such as ';' or '\t' (default: found)")
    group.add_argument("--encoding", help="of text files, such as cp1252 or utf-16 (default: utf-8)")
    group.add_argument("--sheet", type=number_or_name, help="of a workbook: a name, or a position from 0")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns; if not, they are column_1... (default: found)",
    )
    group.add_argument(
        "--skip-rows", type=int, metavar="N", help="lines to pass over at the top of each file"
    )


def file_options(args: Args) -> dict[str, Any]:
    return given(args, "sep", "encoding", "sheet", "header", "skip_rows")


def add_job_options(parser: Parser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--n-jobs", type=int, metavar="N", help="threads (default: every core)")
    group.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a bar on standard error after a second (default: on a terminal)",
    )


def job_options(args: Args) -> dict[str, Any]:
    return given(args, "n_jobs", "progress")


def number_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
