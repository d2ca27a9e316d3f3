"""Whole commands on the small examples, beside a Python that only imports pyarrow."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.data import Data
from bench.workload import OURS, Run, Workload

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = ("discover orders.csv", "tree deliveries.csv --target late")


def _python(*arguments: str) -> Run:
    call = partial(
        subprocess.run, [sys.executable, *arguments], cwd=EXAMPLES, capture_output=True, check=True
    )
    return Run(call, lambda done: done.returncode)


def _command(words: list[str]) -> Run:
    return _python("-m", "rulewood", *words)


def _importing(_: list[str]) -> Run:
    return _python("-c", "import pyarrow.compute")


def workloads(data: Data) -> Iterator[Workload]:
    contenders = {OURS: _command, "importing pyarrow": _importing}
    for command in COMMANDS:
        yield Workload("start-up", f"rulewood {command.split()[0]}", command.split, contenders, agree=None)
