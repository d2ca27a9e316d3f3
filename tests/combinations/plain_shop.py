"""A small shop in plain Python, with a twin of each transform and of every counted column."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import combinations

PRODUCTS = {"sku": list("abcde"), "name": list("ABCDE"), "aisle": ["x", "x", "y", "z", None]}
KEPT = ["store", "card", "day", "weight"]


def random_log(rng, n=36):
    rows = []
    for trip in range(n):
        kept = {
            "store": ["north", "south", None][rng.choice(3, p=[0.5, 0.4, 0.1])],
            "card": int(rng.integers(4)),
            "day": int(rng.integers(12)),
            "weight": int(rng.integers(4)) / 2,
        }
        for sku in "abcde" if trip == 0 else rng.choice(list("aabbcde"), rng.integers(1, 6)).tolist():
            rows.append({"trip": trip, "sku": sku, "amount": int(rng.integers(9)) / 4, **kept})
    return rows


@dataclass(frozen=True)
class Shop:
    """Each trip is its kept columns, and under "items" each item's value."""

    trips: list
    aisle: dict = field(default_factory=lambda: dict(zip(PRODUCTS["sku"], PRODUCTS["aisle"], strict=True)))
    related: frozenset = frozenset()  # an item and its ancestor
    has_next: bool = False

    @classmethod
    def of(cls, rows):
        trips = {}
        for row in rows:
            trips.setdefault(row["trip"], {**row, "items": Counter()})["items"][row["sku"]] += row["amount"]
        return cls(list(trips.values()))

    @property
    def items(self):
        return sorted({item for trip in self.trips for item in trip["items"]})

    def where(self, test):
        return replace(self, trips=list(filter(test, self.trips)))

    def roll_up(self, keep_items):
        name = "aisle={}".format if keep_items else str
        trips = []
        for trip in self.trips:
            items = Counter(trip["items"] if keep_items else {})
            for item, value in trip["items"].items():
                if self.aisle[item]:
                    items[name(self.aisle[item])] += value
            trips.append({**trip, "items": items})
        pairs = [(item, name(aisle)) for item, aisle in self.aisle.items() if aisle]
        aisles = self.aisle | {above: self.aisle[item] for item, above in pairs}
        return Shop(trips, aisles, frozenset(map(frozenset, pairs if keep_items else ())))

    def with_absent(self, item):
        trips = [
            {**trip, "items": {**trip["items"], **({} if item in trip["items"] else {f"!{item}": 0})}}
            for trip in self.trips
        ]
        return replace(self, trips=trips, aisle=self.aisle | {f"!{item}": self.aisle[item]})

    def with_next(self, within):
        trips = []
        for trip in self.trips:
            if trip["day"] + within <= max(other["day"] for other in self.trips):
                items = Counter(trip["items"])
                for other in self.trips:
                    if other["card"] == trip["card"] and 0 < other["day"] - trip["day"] <= within:
                        for item, value in other["items"].items():
                            if item[0] != "!":
                                items[f"next:{item}"] += value
                trips.append({**trip, "items": items})
        later = {frozenset(f"next:{item}" for item in pair) for pair in self.related}
        return Shop(
            trips,
            self.aisle | {f"next:{item}": aisle for item, aisle in self.aisle.items()},
            self.related | later,
            True,
        )

    def holding(self, items):
        return [trip for trip in self.trips if all(item in trip["items"] for item in items)]

    def expected_count(self, x, y, adjust):
        strata = defaultdict(list)
        for trip in self.trips:
            counted = [item for item in trip["items"] if item.startswith("next:") or not self.has_next]
            values = {**trip, "basket_size": len(set(counted) - set(x))}
            strata[tuple(values[name] for name in adjust)].append(trip)
        shops = [replace(self, trips=trips) for trips in strata.values()]
        tables = [[len(shop.holding(items)) for items in ([*x, *y], x, y, [])] for shop in shops]
        observed, count = sum(both for both, *_, n in tables if n > 1), len(self.holding([*x, *y]))
        expected = sum(Fraction(left * right - both, n - 1) for both, left, right, n in tables if n > 1)
        if not count:
            return expected
        return expected * Fraction(count, observed) if observed else expected or float("nan")

    def columns(self, x, y, *, values, adjust=None, weight=None, distinct=None):
        held = self.holding([*x, *y])
        found = {
            "count": len(held),
            "antecedent_count": len(self.holding(x)),
            "consequent_count": len(self.holding(y)),
            "n": len(self.trips),
        }
        if values:
            found["basket_value"] = sum(
                value for trip in held for item, value in trip["items"].items() if "aisle=" not in item
            )
            found["items_value"] = sum(trip["items"][item] for trip in held for item in [*x, *y])
            found["consequent_value"] = sum(trip["items"][item] for trip in held for item in y)
        if adjust:
            found["expected_count"] = float(self.expected_count(x, y, adjust))
        if weight and (total := sum(trip[weight] for trip in self.trips)):
            found["weighted_support"] = sum(trip[weight] for trip in held) / total
        if distinct:
            found["distinct_count"] = len({trip[distinct] for trip in held})
        return found

    def rules(self, min_count, across=None, within=None):
        """Every rule of up to three items with one in its consequent."""
        for size in (2, 3):
            for items in combinations(self.items, size):
                if len(self.holding(items)) < min_count or any(pair <= set(items) for pair in self.related):
                    continue
                for y in items:
                    x, aisle = [item for item in items if item != y], self.aisle[y]
                    same = [aisle is not None and self.aisle[item] == aisle for item in x]
                    in_time = not self.has_next or [item for item in items if item.startswith("next:")] == [y]
                    if in_time and not (across and any(same)) and not (within and not all(same)):
                        yield x, [y]
