"""Simulated shops, in which it is known which rules are true."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import rulewood as rw

KINDS = ("sizes", "draws", "stores", "regulars")
N_STORES, N_REGULARS, N_PAIRS = 5, 300, 10


@dataclass(frozen=True)
class Shop:
    db: rw.Transactions
    planted: list[tuple[list[int], int]]  # antecedent and consequent
    options: dict[str, Any]  # what a user would tell `discover` of this shop

    def judge(self, rules: rw.Rules) -> tuple[int, int]:
        """How many planted rules are among these, in any direction; and how many of these are false.

        A rule is true only if all its items are in one planted rule.
        """
        planted = [{*antecedent, consequent} for antecedent, consequent in self.planted]
        found = [
            {*left, *right} for left, right in zip(rules["antecedent"], rules["consequent"], strict=True)
        ]
        n_false = sum(not any(items <= whole for whole in planted) for items in found)
        return sum(whole in found for whole in planted), n_false


def simulate(kind: str, seed: int, *, n_trips: int = 40_000, n_items: int = 120, gain: float = 0.15) -> Shop:
    """A shop whose items are unrelated, but for ten pairs and a triple that add `gain` to their confidence.

    - sizes: trips differ in how full they get.
    - draws: so too, but a trip draws its items with replacement.
    - stores: stores also differ in their range, and in what sells.
    - regulars: there are also only a few hundred customers, each with favourites.
    """
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    shares = np.geomspace(0.25, 0.01, n_items)
    odds = np.outer(rng.lognormal(0, 0.8, n_trips), shares / (1 - shares)).astype(np.float32)
    stores, customers = rng.integers(N_STORES, size=n_trips), np.arange(n_trips)
    options: dict[str, Any] = {}
    if kind == "regulars":
        loyalty = rng.gamma(3, size=N_REGULARS)
        customers = rng.choice(N_REGULARS, n_trips, p=loyalty / loyalty.sum())
        stores = customers % N_STORES
        odds *= np.where(rng.random((N_REGULARS, n_items)) < 0.05, 30, 0.5).astype(np.float32)[customers]
        options["customer"] = "customer"
    if kind in ("stores", "regulars"):
        ranges = rng.lognormal(0, 0.4, (N_STORES, n_items)) * (rng.random((N_STORES, n_items)) < 0.9)
        odds *= ranges.astype(np.float32)[stores]
        options["adjust"] = ["basket_size", "store"]
    held = rng.random(odds.shape, np.float32) < (-np.expm1(-odds) if kind == "draws" else odds / (1 + odds))

    triple = rng.permutation(n_items // 3)[:3].tolist()
    pairs = rng.permutation(np.setdiff1d(np.arange(n_items), triple))[: 2 * N_PAIRS].reshape(-1, 2).tolist()
    planted = [(items[:-1], items[-1]) for items in (*pairs, triple)] if gain else []
    for antecedent, consequent in planted:
        rows = np.flatnonzero(held[:, antecedent].all(axis=1))
        lacking = rows[~held[rows, consequent]]
        held[rng.permutation(lacking)[: rng.binomial(len(rows), gain)], consequent] = True

    trips, items = held.nonzero()
    log = pa.table({"trip": trips, "item": items, "store": stores[trips], "customer": customers[trips]})
    return Shop(
        rw.from_log(log, transaction="trip", item="item", keep=["store", "customer"]), planted, options
    )
