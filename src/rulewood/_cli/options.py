"""Options that several commands share. An option that is not given keeps the library's default."""

import argparse
from typing import Any

from rulewood._cli.parser import Args, Parser


def given(args: Args, *options: str) -> dict[str, Any]:
    """Those of these options that the user gave, as keywords."""
    return {name: value for name in options if (value := getattr(args, name, None)) is not None}


def names(text: str) -> list[str]:
    """The type of an option like `a,b`. A name that holds a comma is quoted, as in CSV."""
    import csv

    try:
        cells = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise argparse.ArgumentTypeError(f"cannot split {text!r} at its commas: {error}") from None
    if listed := [cell.strip() for cell in cells if cell.strip()]:
        return listed
    raise argparse.ArgumentTypeError("expected one or more names, such as a,b")


def add_file_options(parser: Parser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--sep", type=_separator, help=r"the separator, such as ';' or '\t' (default: found)")
    group.add_argument("--encoding", help="of text files, such as cp1252 or utf-16 (default: utf-8)")
    group.add_argument("--sheet", type=number_or_name, help="of a workbook: a name, or a position from 0")


def file_options(args: Args) -> dict[str, Any]:
    return given(args, "sep", "encoding", "sheet")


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


def _separator(text: str) -> str:
    # A shell hands over the two characters of '\t' as they are.
    return "\t" if text == r"\t" else text
