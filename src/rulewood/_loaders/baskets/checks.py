"""A check of finished transactions: whole baskets that were taken for one item each."""

import re

from rulewood._loaders.baskets.options import as_typed
from rulewood._loaders.baskets.sample_checks import Packed, Sample
from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import by_interface, option, warn
from rulewood._transactions.vocabulary import Vocabulary

_SAMPLE_ITEMS = 300


def warn_of_joined_items(vocabulary: Vocabulary, counts: Counts, n_transactions: int) -> None:
    """For baskets in memory, as `frame.values` gives them from a column of joined items."""
    if counts.sum() <= n_transactions and (packed := _packed(vocabulary)):
        warn(
            "each basket has one item at most, and the items seem to be whole baskets. Pass them as strings, "
            f"not as lists of one string, with {option('item_sep', packed.sep)}."
        )


def warn_if_no_log(vocabulary: Vocabulary, counts: Counts, n_transactions: int, ids: str, item: str) -> None:
    """For a log whose columns `ids` and `item` turn out to hold a basket a row."""
    if counts.sum() > n_transactions or n_transactions < 3:
        return
    if packed := _packed(vocabulary):
        options = as_typed(column=item, item_sep=None if packed.printed else packed.sep, id_column=ids)
    elif re.fullmatch(r"(?i)(?:item|product|article)[ _]?\d", item):
        options = as_typed(id_column=ids)
    else:
        return
    warn(
        "each transaction has one item at most, and a row seems to be a whole basket. If so, read it with "
        + by_interface(
            f"from_baskets(source, {options}).", f"{options}, in place of --transaction and --item."
        )
    )


def _packed(vocabulary: Vocabulary) -> Packed | None:
    if vocabulary.is_integer:
        return None
    labels = vocabulary.labels[:: max(1, len(vocabulary) // _SAMPLE_ITEMS)]
    return Sample([[label] for label in labels.to_pylist()]).packed_column
