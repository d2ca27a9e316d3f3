"""The table that a report is about, with what the page's parts all need to know of it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.base import PatternTable
from rulewood._results.measures import rule_measure
from rulewood._results.notation import exact_text, is_text, plain
from rulewood._results.patterns import numbered_rows
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._transactions.vocabulary import Vocabulary

CHANGED = ("weaker", "stronger")

_ABSENT, _LATER = "!", "next:"


class Subject:
    def __init__(self, table: PatternTable) -> None:
        table = table._compacted()
        patterns = table._patterns
        self.table, self.origin, self.vocabulary = table, patterns.origin, patterns.vocabulary
        self.noun, self.settings = table._NOUN, patterns.origin.settings
        self.is_rules = self.noun == "rule"
        self.alpha = self.settings.get("alpha", 0.05)
        self.computed = patterns.computed & patterns.added.keys()
        self.groups = [name for name in self.origin.group_columns if name in patterns.added]
        self.user_columns = [name for name in patterns.added if name not in {*self.computed, *self.groups}]
        self.side_of_labels = table._label_columns
        self.is_recommendations = "recommended_item" in patterns.added
        self.repeats_patterns = bool(self.groups) or self.is_recommendations
        self.lift = "adjusted_lift" if "adjusted_lift" in self.computed else "lift"
        self.leverage = "adjusted_leverage" if "adjusted_leverage" in self.computed else "leverage"
        # The measure whose change the verdicts are about.
        compared = (
            name for name in ("adjusted_lift", "lift", "confidence") if f"{name}_before" in self.computed
        )
        self.compared = next(compared, "") if "verdict" in self.computed else ""

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def pattern_of_row(self) -> Counts:
        return self.table._patterns.numbered()

    @cached_property
    def group_of_row(self) -> Counts:
        return numbered_rows(exact_text(self.table._arrow_column(name)) for name in self.groups)

    @cached_property
    def n_patterns(self) -> int:
        """Among groups or recommendations a rule has many rows, and counts once."""
        return int(self.pattern_of_row.max(initial=-1)) + 1 if self.repeats_patterns else len(self)

    @cached_property
    def compares_groups(self) -> bool:
        return bool(self.groups) and not self.is_recommendations and self.n_patterns < len(self)

    @property
    def group_noun(self) -> str:
        return self.groups[0] if len(self.groups) == 1 else "group"

    @property
    def distinct_noun(self) -> str:
        """What `distinct_count` counts."""
        customer = self.settings.get("customer")
        column = self.settings.get("distinct") or customer
        if column is None:
            return "values"
        return "customers" if column in (customer, "customer") else f"values of {column}"

    @cached_property
    def change(self) -> Floats:
        return np.asarray(self.table[self.compared] - self.table[f"{self.compared}_before"])

    @cached_property
    def changed(self) -> Bools:
        return np.isin(self.table["verdict"], CHANGED)

    @cached_property
    def pooled(self) -> "Subject":
        """Each rule over all its groups. Expected counts are summed, so the groups' mix cannot mislead."""
        table, patterns = self.table, self.table._patterns
        counts = {name: self._summed(table[name]).astype(np.int64) for name in table._counts}
        expected = table["antecedent_count"] * (table["consequent_count"] / table["n"])
        if "expected_count" in self.computed:
            expected = np.where(np.isnan(table["expected_count"]), table["count"], table["expected_count"])
        expected = self._summed(expected)
        with np.errstate(all="ignore"):
            added = {
                "expected_count": pa.array(expected),
                "adjusted_lift": pa.array(counts["count"] / expected),
                "adjusted_leverage": pa.array((counts["count"] - expected) / counts["n"]),
            }
        firsts = patterns.take(np.unique(self.pattern_of_row, return_index=True)[1])
        origin = replace(self.origin, group_columns=(), sorted_by=None, settings={})
        whole = replace(firsts, added=added, computed=frozenset(added), measures=(), origin=origin)
        return Subject(table._of(whole, counts))

    @cached_property
    def in_other_groups(self) -> tuple[Counts, Counts]:
        """The count and the antecedent's count of each row's rule, in all its other groups."""
        hits, trials = (
            self.pooled.table[name][self.pattern_of_row] - self.table[name]
            for name in ("count", "antecedent_count")
        )
        return hits, trials

    @cached_property
    def group_p_values(self) -> Floats:
        """Fisher's two-sided test of a row's confidence against the other groups', by Bonferroni's rule."""
        hits, trials = self.table["count"], self.table["antecedent_count"]
        other_hits, other_trials = self.in_other_groups
        all_hits, all_trials = hits + other_hits, trials + other_trials
        higher = rule_measure("p_value", hits, trials, all_hits, all_trials)
        lower = rule_measure("p_value", trials - hits, trials, all_trials - all_hits, all_trials)
        testable = (trials > 0) & (other_trials > 0)
        return np.where(testable, 2 * np.minimum(higher, lower) * np.count_nonzero(testable), 1)

    @cached_property
    def standings(self) -> Array:
        """Whether each row's rule holds more often than in the other groups, or less, beyond chance."""
        other_hits, other_trials = self.in_other_groups
        is_higher = self.table["count"] * (1.0 * other_trials) > self.table["antecedent_count"] * (
            1.0 * other_hits
        )
        return np.where(self.group_p_values <= self.alpha, np.where(is_higher, "higher", "lower"), "")

    def _summed(self, values: Array) -> Floats:
        return np.asarray(np.bincount(self.pattern_of_row, values), np.float64)


def natural_keys(cells: pa.Array) -> pa.Array:
    """What to sort cells by, so that store 2 comes before store 10."""
    cells = plain(cells)
    if not is_text(cells.type):
        return cells
    padded = pc.replace_substring_regex(cells, r"\d+", "0" * 20 + r"\0")
    return pc.replace_substring_regex(padded, r"0*(\d{20})(\D|$)", r"\1\2")


class ItemNames:
    """Items as a reader knows them: by label, and with the marks of transforms put into words."""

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
