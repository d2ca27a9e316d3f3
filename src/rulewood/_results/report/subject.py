"""The table that a report is about, with what the page's parts all need to know of it."""

from functools import cached_property

import numpy as np

from rulewood._results.notation import exact_text
from rulewood._results.patterns import numbered_rows
from rulewood._results.protocol import ResultTable
from rulewood._runtime.arrays import Array, Counts
from rulewood._transactions.vocabulary import Vocabulary

CHANGED = ("weaker", "stronger")


class Subject:
    def __init__(self, table: ResultTable) -> None:
        table = table._compacted()
        patterns = table._patterns
        self.table, self.origin = table, patterns.origin
        self.is_rules = table._NOUN == "rule"
        self.vocabulary = patterns.vocabulary
        self.noun = table._NOUN
        self.computed = patterns.computed & patterns.added.keys()
        self.groups = [name for name in self.origin.group_columns if name in patterns.added]
        self.user_columns = [name for name in patterns.added if name not in {*self.computed, *self.groups}]
        labels = [name for name in table.columns if name.endswith("_labels") and name not in patterns.added]
        self.side_of_labels = dict(zip(labels, table._SIDES, strict=False))
        self.is_comparison = {"verdict", "confidence_before"} <= self.computed
        self.is_recommendations = "recommended_item" in patterns.added
        self.repeats_patterns = bool(self.groups) or self.is_recommendations
        self.lift = "adjusted_lift" if "adjusted_lift" in self.computed else "lift"
        self.leverage = "adjusted_leverage" if "adjusted_leverage" in self.computed else "leverage"

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def pattern_of_row(self) -> Counts:
        """A number for each distinct rule or itemset."""
        return self.table._patterns.numbered()

    @cached_property
    def group_of_row(self) -> Counts:
        return numbered_rows(exact_text(self.table._arrow_column(name)) for name in self.groups)

    @cached_property
    def n_patterns(self) -> int:
        """Among groups or recommendations a rule has many rows, and counts once."""
        return int(self.pattern_of_row.max(initial=-1)) + 1 if self.repeats_patterns else len(self)

    @property
    def distinct_noun(self) -> str:
        """What `distinct_count` counts."""
        customer = self.origin.settings.get("customer")
        column = self.origin.settings.get("distinct") or customer
        if column is None:
            return "values"
        return "customers" if column in (customer, "customer") else f"values of {column}"

    @cached_property
    def confidence_change(self) -> Array:
        return np.asarray(self.table["confidence"] - self.table["confidence_before"])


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
