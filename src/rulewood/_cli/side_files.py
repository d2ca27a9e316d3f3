"""The files that a command reads besides DATA: rules, itemsets and the product table."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from rulewood._cli.options import file_options, job_options
from rulewood._cli.parser import Args
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._results.base import PatternTable
    from rulewood._results.read.reading import Parsed

Result = TypeVar("Result")


def with_likely_options(read: Callable[..., Result], options: dict[str, Any]) -> Result:
    """The file options may be meant for DATA alone, beside a file that needs none."""
    for likely in (options | {"encoding": "utf-8"}, {}) if options else ():
        with suppress(InputError):
            return read(**likely)
    return read(**options)


def parsed_patterns(path: str, kind: type["PatternTable"], args: Args) -> "Parsed":
    from rulewood._io import ReadOptions, rereadable
    from rulewood._results.read.reading import parse
    from rulewood._runtime.job import Job

    path = rereadable(path) if path == "-" or os.path.exists(path) else path
    # Lines passed over in the wrong file would be rules lost without a word.
    options = {
        name: value for name, value in file_options(args).items() if name not in ("header", "skip_rows")
    }
    with Job("reading", **job_options(args)) as job:
        return with_likely_options(lambda **likely: parse(path, kind, ReadOptions(**likely), job), options)
