"""Items that a program or a typist has respelt: `12.0`, `Milk` beside `milk`, or `4.00638E+12`."""

import re
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import warn
from rulewood._transactions.vocabulary import Vocabulary

_COMPARED_ITEMS = 3_000


def as_whole_numbers(labels: pa.Array) -> pa.Array:
    """pandas writes the integers of a column with gaps as 12.0, and those of a full column as 12."""
    if labels.type != pa.string() or not pc.ends_with(labels, ".0").true_count > 0:
        return labels
    whole = pc.match_substring_regex(labels, r"^(?:\d+(?:\.0)?|nan|NaN|)$")
    if whole.false_count or not pc.utf8_is_decimal(labels).true_count:
        return labels
    return pc.replace_substring(labels, ".0", "")


def warn_of_near_twins(vocabulary: Vocabulary, counts: Counts) -> None:
    """Only the commonest items are compared, and only words: codes such as `aB3` and `Ab3` do differ."""
    if vocabulary.is_integer:
        return
    labels = vocabulary.labels
    if len(labels) > _COMPARED_ITEMS:
        labels = labels.take(np.sort(np.argpartition(counts, -_COMPARED_ITEMS)[-_COMPARED_ITEMS:]))
    spellings: dict[str, str] = {}
    for label in labels.filter(pc.invert(pc.utf8_is_decimal(labels))).to_pylist():
        other = spellings.setdefault(" ".join(normalize("NFKC", label).lower().split()), label)
        if other != label and _is_word(label) and _is_word(other):
            warn(
                f"{other!r} and {label!r} differ only in case or spacing, and are counted as two items. If "
                "they are one, spell them alike in the file."
            )
            return


def warn_of_rounded_codes(vocabulary: Vocabulary) -> None:
    """A spreadsheet saves a barcode as 4.00638E+12, which makes one item of many."""
    if vocabulary.is_integer:
        return
    for label in vocabulary.labels.filter(pc.match_substring(vocabulary.labels, "E+"))[:20].to_pylist():
        if re.fullmatch(r"\d(?:[.,]\d{1,5})?E\+\d\d", label):
            warn(
                f"the item {label!r} looks like a long code that a spreadsheet has rounded, so different "
                "items may be counted as one. Export the data again, with that column as text."
            )
            return


def _is_word(label: str) -> bool:
    usual = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return usual and any(len(word) > 2 and word.isalpha() for word in label.split())
