"""What exporters need of the result tables, which import them and so cannot be imported here."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import pyarrow as pa

from rulewood._results.patterns import Patterns
from rulewood._runtime.arrays import Counts
from rulewood._transactions.sets import Sets


class ResultTable(Protocol):
    _NOUN: ClassVar[str]
    _SIDES: ClassVar[tuple[str, ...]]
    _MEASURES: ClassVar[Mapping[str, str]]
    _patterns: Patterns
    _counts: dict[str, Counts]

    @property
    def columns(self) -> list[str]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, key: Any) -> Any: ...

    def to_arrow(self) -> pa.Table: ...

    @property
    def _label_columns(self) -> tuple[str, ...]: ...

    @classmethod
    def _of(cls, patterns: Patterns, counts: Mapping[str, Counts | int]) -> Self: ...

    def _sort_key(self, name: object) -> pa.Array: ...

    def _named(self) -> Self: ...

    def _compacted(self) -> Self: ...

    def _side(self, name: str) -> Sets: ...

    def _arrow_column(self, name: str) -> pa.Array: ...

    def _file_only_columns(self) -> dict[str, pa.Array]: ...


Table: TypeAlias = ResultTable | pa.Table
