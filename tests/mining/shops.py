"""Small logs with stores, customers, amounts and a product table, and their rules by plain loops."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

import rulewood as rw
from tests.mining import enumeration

VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")


@dataclass
class Shop:
    db: rw.Transactions
    baskets: list  # each a dict from item to amount
    stores: list
    customers: list
    attributes: dict  # by name, then by item
    ancestors: dict = field(default_factory=dict)

    def holders(self, items):
        return [row for row, basket in enumerate(self.baskets) if all(item in basket for item in items)]

    def expected_count(self, x, y, adjust):
        strata = {}
        for basket, store in zip(self.baskets, self.stores, strict=True):
            key = ("basket_size" in adjust and len(basket.keys() - x), "store" in adjust and store)
            has = [all(item in basket for item in side) for side in (x, y)]
            strata[key] = strata.get(key, 0) + np.array([*has, all(has), 1])
        compared = [stratum for stratum in strata.values() if stratum[3] > 1]
        count, observed = (sum(stratum[2] for stratum in each) for each in (strata.values(), compared))
        expected = sum((with_x * with_y - both) / (n - 1) for with_x, with_y, both, n in compared)
        return expected * count / observed if observed else expected or np.nan

    def sums(self, x, y):
        baskets = [self.baskets[row] for row in self.holders(x + y)]
        added = {item for items in self.ancestors.values() for item in items}
        return {
            "basket_value": sum(basket[item] for basket in baskets for item in basket.keys() - added),
            "items_value": sum(basket[item] for basket in baskets for item in x + y),
            "consequent_value": sum(basket[item] for basket in baskets for item in y),
        }

    def allows(self, x, y, across=None, within=None, min_distinct=None, **_):
        def values(name, items):
            return {self.attributes[name].get(item) for item in items}

        if across and (values(across, x) & values(across, y)) - {None}:
            return False
        if within and (len(values(within, x + y)) > 1 or None in values(within, x + y)):
            return False
        if min_distinct and len({self.customers[row] for row in self.holders(x + y)} - {None}) < min_distinct:
            return False
        return not any(above in x + y for item in x + y for above in self.ancestors.get(item, ()))

    def rules(self, min_count, options, check=20):
        """`{rule: {column: value}}`, as `assess` gives them, because its last bits decide ties.

        The first few are checked against the loops here.
        """
        adjust = options.get("adjust")
        plain = {**options, "min_lift": 0} if adjust else options
        found = enumeration.rules(self.baskets, min_count, **plain)
        rules = [rule for rule in found if self.allows(*rule, **options)]
        if not rules:
            return {}
        table = rw.assess(self.db, [tuple(map(list, rule)) for rule in rules], adjust=adjust).to_arrow()
        rows = dict(zip(rules, table.to_pylist(), strict=True))
        for rule in rules[:check]:
            assert {name: rows[rule][name] for name in VALUE_COLUMNS} == pytest.approx(self.sums(*rule))
            if adjust:
                assert rows[rule]["expected_count"] == pytest.approx(
                    self.expected_count(*rule, adjust), nan_ok=True
                )
        least = options.get("min_lift") if adjust else 0
        return {rule: row for rule, row in rows.items() if not least or row["adjusted_lift"] >= least}


def first_places(rows, k, score, max_per_consequent=None, max_per_antecedent=None, max_per_itemset=None):
    best, taken = [], Counter()
    scored = [rule for rule, row in rows.items() if not np.isnan(score(row))]
    for x, y in sorted(scored, key=lambda r: (-score(rows[r]), -rows[r]["count"], len(r[0] + r[1]), r)):
        caps = {
            (0, y): max_per_consequent,
            (1, x): max_per_antecedent,
            (2, frozenset(x + y)): max_per_itemset,
        }
        if all(taken[group] < (cap or k) for group, cap in caps.items()):
            taken.update(caps.keys())
            best.append((x, y))
    return best[:k]


def shop_of(rng, baskets, *, levels=False):
    prices = [[1.0], [0.0, 1.0, 2.0, 7.0], [0.1, 0.2, 0.3, 1.99]][rng.integers(3)]
    baskets = [{f"p{item:03}": float(rng.choice(prices)) for item in basket} for basket in baskets if basket]
    baskets = baskets or [{"p000": 1.0}]
    stores = rng.integers(2, size=len(baskets)).tolist()
    customers = [1, *(value or None for value in rng.integers(4, size=len(baskets) - 1).tolist())]
    rows = [
        (row, item, amount, stores[row], customers[row])
        for row, basket in enumerate(baskets)
        for item, amount in basket.items()
    ]
    log = dict(
        zip(("order", "item", "amount", "store", "customer"), map(list, zip(*rows, strict=True)), strict=True)
    )
    db = rw.from_log(log, transaction="order", item="item", value="amount", keep=["store", "customer"])
    attributes = {
        name: {item: choices[rng.integers(len(choices)) if at else 0] for at, item in enumerate(db.items)}
        for name, choices in (("kind", ["a", "b", "c", None]), ("brand", ["x", "x", "x", "y", None]))
    }
    db = db.with_items({"item": db.items, **{name: list(each.values()) for name, each in attributes.items()}})
    if not levels:
        return Shop(db, baskets, stores, customers, attributes)
    ancestors = {item: [f"kind={kind}"] for item, kind in attributes["kind"].items() if kind}
    for basket in baskets:
        for item in basket.keys() & ancestors:
            basket[ancestors[item][0]] = basket.get(ancestors[item][0], 0) + basket[item]
    db = db.roll_up("kind", keep_items=True)
    attributes = {
        name: dict(zip(db.items, db.item_attributes[name].to_pylist(), strict=True)) for name in attributes
    }
    return Shop(db, baskets, stores, customers, attributes, ancestors)


def shop_options(rng, shop):
    options = enumeration.random_options(rng, shop.db.items)
    adjusts = [["store"]] if shop.ancestors else [["store"], ["basket_size"], ["basket_size", "store"]]
    more = {"across": "kind", "within": "brand", "adjust": adjusts[rng.integers(len(adjusts))]}
    options |= {name: value for name, value in more.items() if rng.random() < 0.35}
    if rng.random() < 0.2:
        options |= {"distinct": "customer", "min_distinct": int(rng.integers(1, 3))}
    return {
        name: value
        for name, value in options.items()
        if name == "max_size" or rng.random() < 0.7 or "dist" in name
    }
