"""What aggregating keeps between calls."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Value = TypeVar("Value")


class Recent:
    """The few entries that were used last. Two threads may both compute one, which does no harm."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Hashable, Any] = {}

    def get(self, key: Hashable) -> Any:
        value = self._entries.get(key)
        return None if value is None else self.put(key, value)

    def put(self, key: Hashable, value: Value) -> Value:
        # Replaced whole, so that no thread sees it change.
        others = [entry for entry in self._entries.items() if entry[0] != key]
        self._entries = dict([*others, (key, value)][-self._size :])
        return value

    def computed(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        value: Value | None = self.get(key)
        return self.put(key, compute()) if value is None else value


class Cache:
    def __init__(self) -> None:
        self.groupings = Recent(8)  # of all partitions together
        self.row_groups = Recent(4)
        self.sorted_indexes = Recent(4)
        self.unsorted_costs = Recent(8)  # the time spent on each grouping without a sorted index
        self.basket_values: dict[int, Any] = {}  # by block

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


# Kept outside the transactions, so that no pickle or copy of them carries it.
_CACHES: WeakKeyDictionary[object, Cache] = WeakKeyDictionary()


def cache_of(owner: object) -> Cache:
    """It lives as long as `owner`."""
    return _CACHES.get(owner) or _CACHES.setdefault(owner, Cache())
