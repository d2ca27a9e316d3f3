"""The distinct cells of a text column, from which its type is inferred."""

from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.core.numbering import clean_text
from rulewood._runtime.arrays import Bools, Counts

# What R, pandas, databases and spreadsheets write where a number or a date is missing.
NO_VALUE = r"(?i:na|n/a|#n/a|null|none|\\N|nat|<na>|-|#div/0!|#value!|#num!|#ref!)"


@dataclass
class Spellings:
    """`rows` counts the rows that hold each value. `doubt` is a value's position, and what to say of it."""

    values: pa.StringArray
    rows: Counts
    doubt: tuple[int, str] | None = None
    _matches: dict[str, Bools] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: pa.StringArray, rows: Counts) -> "Spellings":
        return cls(cls.cleaned(raw), rows)

    @staticmethod
    def cleaned(raw: pa.StringArray) -> pa.StringArray:
        values = clean_text(raw)
        unknown = pc.equal(values, "?")
        return pc.if_else(unknown, None, values) if unknown.true_count else values

    def match(self, pattern: str) -> Bools:
        """Which values fit the whole pattern."""
        if pattern not in self._matches:
            fits = pc.match_substring_regex(self.values, f"^(?:{pattern})$")
            self._matches[pattern] = fits.fill_null(False).to_numpy(zero_copy_only=False)
        return self._matches[pattern]

    @cached_property
    def present(self) -> Bools:
        return self.values.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def has_digits(self) -> bool:
        """Whether any value may be a number or a date, which spares most text columns all other tests."""
        return bool(self.match(r"(?s).*\d.*|[-+]?(?i:inf|infinity)").any())

    def only(self, chosen: Bools) -> pa.StringArray:
        """The values, with null for those not chosen."""
        return self.values if chosen.all() else pc.if_else(chosen, self.values, None)

    def remark(self, about: Bools, remark: str) -> None:
        """Note a warning about the first of some values, unless one is noted already."""
        if self.doubt is None:
            self.doubt = int(about.argmax()), remark

    def all_are(self, good: Bools, kind: str) -> bool:
        """Whether the `good` values make this a column of `kind`; says so if a few others prevent it."""
        others = self.present & ~good
        if not others.any() or not good.any():
            return bool(good.any())
        n_good, n_others = int(self.rows[good].sum()), int(self.rows[others].sum())
        if not (words := others & ~self.match(NO_VALUE)).any() and (good.sum() > 2 or n_good > n_others):
            self.remark(others, read_as_missing(kind, n_others))
            return True
        if 4 * n_others <= n_good or n_others == 1 < n_good:
            self.remark(
                words,
                f"is not a {kind}, so the column is read as text, though {n_good:,} of its "
                f"{_cells(n_good + n_others)} are {kind}s. Correct or empty the others to get {kind}s.",
            )
        return False


def read_as_missing(kind: str, count: int) -> str:
    return f"is read as missing, in a column of {kind}s ({_cells(count)} in all)."


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"
