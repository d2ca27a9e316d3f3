"""Items as a reader knows them: by label, and with the marks of transforms put into words."""

import numpy as np

from rulewood._transactions.vocabulary import Vocabulary

_ABSENT, _LATER = "!", "next:"


class ItemNames:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._catalogue = vocabulary.catalogue
        codes = np.arange(len(vocabulary), dtype=np.int32)
        self.labels = vocabulary.names(codes)
        # Items that share a label are told apart by their ids.
        self._distinct = self.labels if self._catalogue.label is None else vocabulary.distinct_names(codes)

    def is_later(self, code: int) -> bool:
        return self._catalogue.later is not None and bool(self._catalogue.later[code])

    def is_absent(self, code: int) -> bool:
        return self._catalogue.absent is not None and bool(self._catalogue.absent[code])

    def product(self, code: int) -> str:
        """The label without the marks that transforms put before it."""
        label: str = self._distinct[code].as_py()
        label = label.removeprefix(_ABSENT) if self.is_absent(code) else label
        return label.removeprefix(_LATER) if self.is_later(code) else label

    def name(self, code: int) -> str:
        """`milk`, `no milk` or `milk (later)`."""
        name = f"no {self.product(code)}" if self.is_absent(code) else self.product(code)
        return f"{name} (later)" if self.is_later(code) else name

    def names(self) -> list[str]:
        if self._catalogue.absent is None and self._catalogue.later is None:
            return list(self._distinct.to_pylist())
        return [self.name(code) for code in range(len(self.labels))]
