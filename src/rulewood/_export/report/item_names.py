"""Items as a reader knows them: by label, and with the marks of transforms put into words."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Array
from rulewood._transactions.vocabulary import Vocabulary

_ABSENT, _LATER = "!", "next:"


class ItemNames:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids, self._catalogue = vocabulary.texts, vocabulary.catalogue

    @cached_property
    def labels(self) -> pa.Array:
        """Each item's label, or its id where it has none."""
        labels = self._catalogue.labels
        return self._ids if labels is None else pc.coalesce(labels, self._ids)

    def is_later(self, code: int) -> bool:
        return self._catalogue.later is not None and bool(self._catalogue.later[code])

    def is_absent(self, code: int) -> bool:
        return self._catalogue.absent is not None and bool(self._catalogue.absent[code])

    def product(self, code: int) -> str:
        """The label without the mark of a later item."""
        label: str = self.labels[code].as_py()
        if self.is_later(code):
            return label.removeprefix(_LATER)
        return f"no {label.removeprefix(_ABSENT)}" if self.is_absent(code) else label

    def name(self, code: int) -> str:
        """`milk`, `no milk` or `milk (later)`."""
        return f"{self.product(code)} (later)" if self.is_later(code) else self.product(code)

    def names(self, codes: Array) -> list[str]:
        if self._catalogue.absent is None and self._catalogue.later is None:
            return list(self.labels.take(codes).to_pylist())
        return [self.name(code) for code in codes.tolist()]
