"""What to say of baskets that fail a check. Options are offered only if the rows then pass."""

import re
from collections.abc import Iterator
from itertools import islice

from rulewood._loaders.baskets.checks import Fault, Remedy, fault_of
from rulewood._loaders.baskets.layout import Reading, is_stand_in
from rulewood._loaders.baskets.sample import Packed, Sample
from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError, as_typed, option, warn
from rulewood._transactions.vocabulary import Vocabulary

_LONGEST_CHAIN = 4
_SAMPLE_ITEMS = 300
_SHAPES = {
    "from_log": "a row per transaction and item",
    "from_onehot": "a column per item",
    "from_table": "records",
    "from_baskets": "baskets",
}


def check_reading(reading: Reading) -> bool:
    """Whether the baskets pass. If not, this warns or, where the misread is beyond doubt, raises."""
    if (fault := fault_of(reading)) is None:
        if reading.rival:
            raise InputError(
                f"{reading.start.name}: either {reading.layout.sep!r} or {reading.rival!r} may separate the "
                f"items. Say which, as in {option('sep', reading.layout.sep)}."
            )
        return True
    message = (
        f"{fault.what} {_advice(_passing(reading, fault, {})) or fault.otherwise} {fault.unless}".strip()
    )
    if fault.refuse:
        raise InputError(message)
    warn(message)
    return False


def _passing(reading: Reading, fault: Fault, before: Remedy, depth: int = 1) -> Iterator[Remedy]:
    for proposed in fault.remedies:
        remedy = {name: value for name, value in proposed.items() if value is not None}
        if "call" in remedy:
            yield remedy
        elif not ("sep" in before and "sep" in remedy) and (trial := reading.retry(remedy)):
            if (left := fault_of(trial)) is None:
                yield before | remedy
            elif depth < _LONGEST_CHAIN:
                yield from _passing(trial, left, before | remedy, depth + 1)


def _advice(remedies: Iterator[Remedy]) -> str | None:
    if (first := next(remedies, None)) is None:
        return None
    if "call" not in first:
        ids = first.get("id_column", [])
        names = [first.get("column", ""), *([ids] if isinstance(ids, str) else ids)]
        implied = any(name and not is_stand_in(name) for name in names)
        return f"Give {as_typed(**first | ({'header': None} if implied else {}))}."
    ways: dict[str, str] = {}
    for remedy in [first, *islice(remedies, len(_SHAPES))]:
        call = remedy.get("call", "from_baskets")
        ways.setdefault(call, f"{_SHAPES[call]} with {as_typed(**remedy | {'call': call})}")
    return f"Read {'; or '.join(ways.values())}."


def warn_of_joined_items(vocabulary: Vocabulary, counts: Counts, n_transactions: int) -> None:
    """For baskets in memory, as `frame.values` gives them from a column of joined items."""
    if counts.sum() <= n_transactions and (packed := _packed(vocabulary)):
        warn(
            "each basket has one item at most, and the items seem to be whole baskets. Pass them as strings, "
            f"not as lists of one string, with {option('item_sep', packed.sep or ',')}."
        )


def warn_if_no_log(vocabulary: Vocabulary, counts: Counts, n_transactions: int, ids: str, item: str) -> None:
    """For a log whose columns `ids` and `item` turn out to hold a basket a row."""
    if counts.sum() > n_transactions or n_transactions < 3:
        return
    packed = _packed(vocabulary)
    if packed or re.fullmatch(r"(?i)(?:item|product|article)[ _]?\d", item):
        call = as_typed("from_baskets", column=packed and item, item_sep=packed and packed.sep, id_column=ids)
        warn(
            "each transaction has one item at most, and a row seems to be a whole basket. If so, read it "
            f"with {call}, in place of {option('transaction')} and {option('item')}."
        )


def _packed(vocabulary: Vocabulary) -> Packed | None:
    if vocabulary.is_integer:
        return None
    labels = vocabulary.labels[:: max(1, len(vocabulary) // _SAMPLE_ITEMS)]
    return Sample([[label] for label in labels.to_pylist()]).packed_column
