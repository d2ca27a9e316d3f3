"""Items that should not be counted as they stand: dropped ones, placeholders and misspelt ones."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Codes, Counts, arrow_integers
from rulewood._runtime.errors import InputError, option, warn
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, item_array

# What pandas, R, databases and spreadsheets write for a missing value, and what people type.
_PLACEHOLDER = r"^(?i:[(<\[#]?(?:nan|none|null|n/a|na|nat|blank|empty|undefined)[)>\]]?|\\N|\?|-+)$"
# These may be real items, so a single one proves nothing.
_MAY_BE_REAL = ("na", "nat", "blank", "empty", "?", "-")
# No program writes these for a missing value.
_WORDS = ("none", "na", "Na", "nat", "Nat", "blank", "Blank", "empty", "Empty")
_FIRST_BYTES, _LAST_BYTES = (
    np.isin(np.arange(256), list(letters + letters.upper()))
    for letters in (b"nbeu(<[#\\?-", b"nelatkyd)>]?-")
)
ROUNDED_CODE = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")
_NO_ITEMS = Vocabulary(pa.nulls(0, pa.int64()))

_COMPARED_ITEMS = 3_000


def is_placeholder(label: str) -> bool:
    return re.match(_PLACEHOLDER, label) is not None


def checked_drop_items(drop_items: Item | Iterable[Item] | None) -> Vocabulary:
    """The option `drop_items`, cleaned as items are. Call it before a long read."""
    if drop_items is None or (isinstance(drop_items, tuple) and not drop_items):
        return _NO_ITEMS  # pyarrow's conversion would import pandas
    try:
        return encode_items(item_array(drop_items))[0]
    except InputError as error:
        raise InputError(f"{option('drop_items')}: {error}") from None


def without_items(vocabulary: Vocabulary, codes: Codes, dropped: Vocabulary) -> tuple[Vocabulary, Codes]:
    """What `encode_items` gave, less the `dropped` items, whose codes become -1."""
    if not len(dropped):
        return vocabulary, codes
    kept = dropped.codes_of(vocabulary) < 0
    # The extra last entry serves the code -1.
    new = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    return Vocabulary(vocabulary.labels.filter(pa.array(kept))), new.take(codes)


def warn_of_placeholders(
    vocabulary: Vocabulary, counts: Counts, dropped: Vocabulary, baskets: Sets | None = None
) -> None:
    """Warn of items that seem to stand for "no item".

    `counts` are the transactions that hold each item, and `baskets` have their items in the order given.
    """
    if vocabulary.is_integer or not len(vocabulary):
        return
    found = {}
    for code in _short_words(vocabulary.labels):
        label, count = vocabulary.labels[code].as_py(), int(counts[code])
        if not is_placeholder(label) or count <= (label.lower() in _MAY_BE_REAL or label == "none"):
            continue
        if baskets is None or label not in _WORDS or not _stands_among_items(code, baskets):
            found[label] = count
    if found:
        label, count = next(iter(found.items()))
        warn(
            f"{label!r} is counted as an item, in {count:,} transaction{'s' * (count > 1)}, but it seems to "
            f"stand for no item. To leave it out, give {option('drop_items', [*dropped.items, *found])}."
        )


def _stands_among_items(code: int, baskets: Sets) -> bool:
    """Whether another item ever follows it. A placeholder stands alone, or fills a row up."""
    following = np.flatnonzero(baskets.codes == code) + 1
    codes = baskets.codes[following[~np.isin(following, baskets.offsets)]]
    return bool(((codes != code) & (codes >= 0)).any())


def _short_words(labels: pa.StringArray) -> list[int]:
    """The labels that start and end as placeholders do, which spares a million others the pattern."""
    if len(labels) < 10:
        return list(range(len(labels)))
    _, offsets, data = labels.buffers()
    ends = np.frombuffer(offsets, np.int32, len(labels) + 1, 4 * labels.offset)
    text = np.frombuffer(data, np.uint8)
    likely = _FIRST_BYTES[text[ends[:-1]]] & _LAST_BYTES[text[ends[1:] - 1]] & (np.diff(ends) < 12)
    return list(np.flatnonzero(likely).tolist())


def as_whole_numbers(labels: pa.Array) -> pa.Array:
    """pandas writes the integers of a column with gaps as 12.0, and those of a full column as 12."""
    if labels.type != pa.string() or not pc.ends_with(labels, ".0").true_count > 0:
        return labels
    whole = pc.match_substring_regex(labels, r"^(?:\d+(?:\.0)?|nan|NaN|)$")
    if whole.false_count or not pc.utf8_is_decimal(labels).true_count:
        return labels
    return pc.replace_substring(labels, ".0", "")


def warn_of_near_twins(vocabulary: Vocabulary, counts: Counts) -> None:
    """Only the commonest items are compared."""
    if vocabulary.is_integer:
        return
    labels = vocabulary.labels
    if len(labels) > _COMPARED_ITEMS:
        labels = labels.take(
            arrow_integers(np.sort(np.argpartition(counts, -_COMPARED_ITEMS)[-_COMPARED_ITEMS:]))
        )
    warn_of_twin_values(labels, "items")


def warn_of_twin_values(labels: pa.Array, what: str) -> None:
    """Only of words: codes such as `aB3` and `Ab3` do differ."""
    labels, spellings = labels[:_COMPARED_ITEMS], dict[str, str]()
    for label in labels.filter(pc.invert(pc.utf8_is_decimal(labels))).to_pylist():
        other = spellings.setdefault(" ".join(normalize("NFKC", label).lower().split()), label)
        if other != label and _is_word(label) and _is_word(other):
            warn(
                f"{other!r} and {label!r} differ only in case or spacing, and are counted as two {what}. If "
                "they are one, spell them alike in the file."
            )
            return


def warn_of_rounded_codes(vocabulary: Vocabulary) -> None:
    """A spreadsheet saves a barcode as 4.00638E+12, which makes one item of many."""
    if vocabulary.is_integer:
        return
    for label in vocabulary.labels.filter(pc.match_substring(vocabulary.labels, "E+"))[:20].to_pylist():
        if ROUNDED_CODE.fullmatch(label):
            warn(
                f"the item {label!r} looks like a long code that a spreadsheet has rounded, so different "
                "items may be counted as one. Export the data again, with that column as text."
            )
            return


def _is_word(label: str) -> bool:
    usual = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return usual and any(len(word) > 2 and word.isalpha() for word in label.split())
