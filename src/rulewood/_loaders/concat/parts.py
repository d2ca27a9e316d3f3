"""The parts that `concat` is given."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from rulewood._runtime.errors import InputError
from rulewood._transactions.index_file import is_index, open_index
from rulewood._transactions.transactions import Transactions, check_local

Trait = TypeVar("Trait")


class Part(NamedTuple):
    db: Transactions
    name: str  # for messages


def open_parts(parts: object) -> list[Part]:
    if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
        raise InputError(f"concat takes a list of transactions or saved indexes, not {type(parts).__name__}.")
    opened = [_opened(part, position) for position, part in enumerate(parts)]
    if not opened:
        raise InputError("concat needs at least one part.")
    return opened


def _opened(part: object, position: int) -> Part:
    if not isinstance(part, str | os.PathLike):
        return Part(check_local(part, "concat"), f"parts[{position}]")
    if not is_index(part):
        fault = "it is not a saved index" if os.path.exists(part) else "there is no such file"
        raise InputError(
            f"cannot join {os.fspath(part)}: {fault}. Read data with from_log or from_baskets first."
        )
    return Part(open_index(part), os.fspath(part))


def refuse_differences(
    parts: Sequence[Part],
    trait: Callable[[Transactions], Trait],
    describe: Callable[[Trait], str],
    advice: str,
) -> None:
    first = trait(parts[0].db)
    for part in parts[1:]:
        if (own := trait(part.db)) != first:
            raise InputError(f"{parts[0].name} {describe(first)}, but {part.name} {describe(own)}. {advice}")
