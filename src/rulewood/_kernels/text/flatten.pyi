from collections.abc import Callable, Iterable
from typing import Any

from rulewood._runtime.arrays import Codes

def number_baskets(
    baskets: Iterable[Any],
    as_items: Callable[[Any, int], Iterable[Any]],
    as_label: Callable[[Any, int], str | int | None],
) -> tuple[list[str | int], Codes, Codes]: ...
