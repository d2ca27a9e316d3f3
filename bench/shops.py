"""Simulated shops, in which it is known which rules are true. No column's name says what it holds."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import rulewood as rw

NUISANCES = {
    "sizes": "trips differ in size, as they do in every shop",
    "draws": "items are drawn with replacement",
    "stores": "stores differ in their range",
    "seasons": "items have seasons",
    "promotions": "items are promoted together, from Thursday to Wednesday",
    "local promotions": "each store has promotions of its own",
    "launches": "new products come in batches",
    "whales": "five customers make a fifth of the trips",
    "regulars": "a few hundred regulars have favourites",
    "tastes": "customers of five trips each share tastes",
    "kit": "a kit of six items swells a quarter of the baskets",
    "chains": "planted pairs form chains",
    "twins": "planted items have near twins",
}
TWO_AT_ONCE = (
    ("stores", "seasons"),
    ("stores", "tastes"),
    ("seasons", "regulars"),
    ("promotions", "whales"),
    ("launches", "chains"),
    ("kit", "stores"),
    ("tastes", "twins"),
)
KINDS = [*((name,) for name in NUISANCES), *TWO_AT_ONCE]
N_STORES, N_PAIRS, N_DAYS = 8, 10, 364


@dataclass(frozen=True)
class Shop:
    log: pa.Table
    planted: list[set[int]]  # pairs, and last a triple
    also_true: list[set[int]]  # a kit, and twins
    twin_of: dict[int, int]

    def read(self, **options: Any) -> rw.Transactions:
        return rw.from_log(self.log, transaction="trip", item="item", **options)

    def judge(self, rules: rw.Rules) -> tuple[int, int]:
        """How many planted pairs are among these, in any direction; and how many of these are false.

        A rule is true only if all its items are in one planted rule. A twin may stand for its other.
        """
        found, n_false = [], 0
        for left, right in zip(rules["antecedent"], rules["consequent"], strict=True):
            if not any({*left, *right} <= whole for whole in self.also_true):
                items = {self.twin_of.get(item, item) for item in (*left, *right)}
                is_new = items not in found and len(items) == len(left) + 1
                n_false += not (is_new and any(items <= whole for whole in self.planted))
                found.append(items)
        return sum(pair in found for pair in self.planted[:-1]), n_false


def simulate(
    kind: Collection[str], seed: int, *, n_trips: int = 40_000, n_items: int = 120, gain: float = 0.2
) -> Shop:
    """A shop of unrelated items, but for ten pairs and a triple that add `gain` to their confidence."""
    rng = np.random.default_rng([seed, *(list(NUISANCES).index(name) for name in kind)])
    shares = np.geomspace(0.25, 0.01, n_items)
    odds = np.outer(rng.lognormal(0, 0.8, n_trips), shares / (1 - shares)).astype(np.float32)
    customers, days = _customers(kind, rng, n_trips), rng.integers(N_DAYS, size=n_trips)
    stores = np.where(rng.random(n_trips) < 0.9, customers % N_STORES, rng.integers(N_STORES, size=n_trips))
    for name in kind:
        odds *= _effect(name, rng, n_items, stores, days, customers)
    held = rng.random(odds.shape, np.float32) < (-np.expm1(-odds) if "draws" in kind else odds / (1 + odds))

    triple = rng.permutation(n_items // 3)[:3].tolist()
    others = rng.permutation(np.setdiff1d(np.arange(n_items), triple)).tolist()
    pairs = [others[2 * at : 2 * at + 2] for at in range(N_PAIRS)]
    if "chains" in kind:
        pairs = [others[3 * (at // 2) + at % 2 :][:2] for at in range(N_PAIRS)]
    planted = [*pairs, triple] if gain else []
    for *antecedent, consequent in planted:
        rows = np.flatnonzero(held[:, antecedent].all(axis=1))
        n_gained = rng.binomial(len(rows), 0.5 if "chains" in kind else gain)
        held[rng.permutation(rows[~held[rows, consequent]])[:n_gained], consequent] = True
    also_true, twin_of = [], {}
    if "kit" in kind:
        held[np.ix_(rng.random(n_trips) < 0.25, others[-6:])] = True
        also_true.append(set(others[-6:]))
    if "twins" in kind:
        for twin, item in zip(others[-4:], (others[at] for at in (0, 3, 4, 7)), strict=True):
            held[:, twin] = np.where(rng.random(n_trips) < 0.03, held[:, twin], held[:, item])
            also_true.append({twin, item})
            twin_of[twin] = item

    trips, items = held.nonzero()
    columns = {
        "store": stores,
        "customer": customers,
        "time": (np.datetime64("2025-01-06") + days + rng.integers(86_400, size=n_trips).astype("m8[s]")),
        "payment": rng.integers(3, size=n_trips),
        "five trips": rng.permutation(n_trips) // 5,
        "total": held @ rng.lognormal(5, 1, n_items).astype(int),
    }
    names = rng.permutation([f"c{at}" for at in range(len(columns))])
    log = {
        "trip": trips,
        "item": items,
        **{name: cells[trips] for name, cells in zip(names, columns.values(), strict=True)},
    }
    return Shop(pa.table(log), list(map(set, planted)), also_true, twin_of)


def _customers(kind: Collection[str], rng: np.random.Generator, n_trips: int) -> Any:
    loyalty = rng.gamma(3, size=300 if "regulars" in kind else n_trips // 5)
    if "whales" in kind:
        loyalty[:5] = loyalty.sum() / 20
    return rng.choice(len(loyalty), n_trips, p=loyalty / loyalty.sum())


def _effect(name: str, rng: np.random.Generator, n_items: int, stores: Any, days: Any, customers: Any) -> Any:
    """The factor on each trip's odds of each item."""
    n_customers, weeks = customers.max() + 1, (days + 4) // 7
    match name:
        case "stores":
            factors, groups = rng.lognormal(0, 0.6, (N_STORES, n_items)), stores
            factors *= rng.random(factors.shape) < 0.85
        case "seasons":
            phases = 2 * np.pi * (np.arange(N_DAYS)[:, None] / N_DAYS + rng.random(n_items))
            factors, groups = np.exp(1.5 * rng.random(n_items) * np.sin(phases) - 0.2), days
        case "promotions":
            on_offer = rng.random((N_DAYS // 7 + 1, n_items // 4)) < 0.1
            factors, groups = np.where(on_offer[:, rng.integers(n_items // 4, size=n_items)], 6, 0.8), weeks
        case "local promotions":
            on_offer = rng.random(((N_DAYS // 7 + 1) * N_STORES, n_items // 4)) < 0.1
            factors = np.where(on_offer[:, rng.integers(n_items // 4, size=n_items)], 6, 0.8)
            groups = days // 7 * N_STORES + stores
        case "launches":
            factors, groups = (
                np.arange(N_DAYS)[:, None] >= rng.choice([0, 0, 0, 150, 240, 300], n_items),
                days,
            )
        case "whales" | "regulars":
            is_favourite = rng.random((n_customers, n_items)) < 0.05
            is_favourite[5:] &= name == "regulars"
            factors, groups = np.where(is_favourite, 30, 0.6), customers
        case "tastes":
            factors = np.where(rng.random((12, n_items)) < 0.08, 10, 0.7)
            groups = rng.integers(12, size=n_customers)[customers]
        case _:
            return 1
    return factors.astype(np.float32)[groups]
