"""What a workload is."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

PATIENCE = 600
OURS = "rulewood"


class Run(NamedTuple):
    """`call` is timed; `answer` boils its result down to something that two tools can agree on."""

    call: Callable[[], Any]
    answer: Callable[[Any], Any]


@dataclass(frozen=True)
class Workload:
    """`make` gives the input. Each contender turns that into its own loaded form, which is not timed."""

    family: str
    case: str
    make: Callable[[], Any]
    contenders: dict[str, Callable[[Any], Run]]
    agree: Callable[[Any, Any], bool] | None = operator.eq  # None where they answer different questions
    patience: float = PATIENCE  # the seconds after which a call is given up

    @property
    def name(self) -> str:
        return f"{self.family}: {self.case}"
