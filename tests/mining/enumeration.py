"""Mining by plain enumeration, and seeded baskets to compare on."""

from collections import Counter
from itertools import combinations

import numpy as np

KINDS = ("all", "closed", "maximal", "generators")


def frequent(baskets, min_count):
    """The rows that hold each frequent itemset, the empty one included, as the bits of an integer."""
    columns = {}
    for row, basket in enumerate(baskets):
        for item in basket:
            columns[item] = columns.get(item, 0) | 1 << row
    found = {(): (1 << len(baskets)) - 1}

    def grow(prefix, items):
        items = [item for item in items if (found[prefix] & columns[item]).bit_count() >= min_count]
        for at, item in enumerate(items):
            found[(*prefix, item)] = found[prefix] & columns[item]
            grow((*prefix, item), items[at + 1 :])

    grow((), sorted(columns))
    return found


def subsets(items, sizes):
    return (subset for size in sizes for subset in combinations(items, size))


def itemsets(baskets, min_count, kind="all", max_size=None):
    counts = {items: rows.bit_count() for items, rows in frequent(baskets, min_count).items()}
    dropped = {()}
    for items, count in counts.items():
        for smaller in subsets(items, [len(items) - 1] if items else []):
            if kind == "maximal" or (kind == "closed" and counts[smaller] == count):
                dropped.add(smaller)
            if kind == "generators" and counts[smaller] == count:
                dropped.add(items)
    kept = (items for items in counts if items not in dropped and len(items) <= (max_size or len(items)))
    return {items: counts[items] for items in kept}


def rules(baskets, min_count, *, min_confidence=0, min_lift=0, max_size=None, max_consequent=1, **others):
    """`{(antecedent, consequent): (count, antecedent_count, consequent_count)}`."""
    counts = {items: rows.bit_count() for items, rows in frequent(baskets, min_count).items()}
    found = {}
    for items, count in counts.items():
        for y in subsets(items, range(1, min(len(items), (max_consequent or len(items)) + 1))):
            x = tuple(item for item in items if item not in y)
            confidence, lift = count / counts[x], count * len(baskets) / (counts[x] * counts[y])
            if confidence < min_confidence or lift < min_lift or len(items) > (max_size or len(items)):
                continue
            if not (
                is_within(x, others.get("antecedent_items")) and is_within(y, others.get("consequent_items"))
            ):
                continue
            rivals = subsets(x, range(len(x)) if others.get("non_redundant") else [])
            if all(counts[tuple(sorted(part + y))] / counts[part] < confidence for part in rivals):
                found[x, y] = (count, counts[x], counts[y])
    return found


def is_within(side, allowed):
    return allowed is None or set(side) <= set(allowed)


def best_rules(found, n, k, rank_by, max_per_consequent=None):
    def key(rule):
        count, x, y = found[rule]
        scores = {"leverage": (count * n - x * y) / n**2, "support": count / n, "confidence": count / x}
        return -scores.get(rank_by, count * n / (x * y)), -count, len(rule[0] + rule[1]), rule

    best, places = [], Counter()
    for rule in sorted(found, key=key):
        places[rule[1]] += 1
        if places[rule[1]] <= (max_per_consequent or k):
            best.append((rule, found[rule]))
    return best[:k]


def itemset_rows(table):
    rows = dict(zip(map(tuple, table["items"]), table["count"].tolist(), strict=True))
    assert len(rows) == len(table)
    return rows


def rule_rows(table):
    sides = zip(map(tuple, table["antecedent"]), map(tuple, table["consequent"]), strict=True)
    counts = zip(
        *(table[name].tolist() for name in ("count", "antecedent_count", "consequent_count")), strict=True
    )
    rows = dict(zip(sides, counts, strict=True))
    assert len(rows) == len(table)
    return rows


def _as_baskets(matrix):
    return [np.flatnonzero(row).tolist() for row in matrix]


def tiny(rng):
    """Full of ties, equal items and items of every basket."""
    matrix = rng.random((rng.integers(1, 14), 7)) < rng.choice([0.2, 0.5, 0.8, 1], 7, p=[0.2, 0.4, 0.3, 0.1])
    matrix[:, rng.integers(7)] = matrix[:, rng.integers(7)]
    return _as_baskets(matrix), int(rng.integers(1, 4))


def sparse(rng, n=3000):
    """Planted patterns among many rare items: searched as lists, at more than one level."""
    patterns = [rng.choice(300, rng.integers(2, 7), replace=False).tolist() for _ in range(60)]
    baskets = [set(rng.integers(300, size=rng.integers(5)).tolist()) for _ in range(n)]
    for basket in baskets:
        basket.update(item for item in patterns[rng.integers(60)] if item % 3 == 0 or rng.random() < 0.7)
        basket.update(item for item in (7, 150) if rng.random() < 0.4)
    return [sorted(basket) for basket in baskets], int(rng.integers(3, 7))


def dense(rng, n=4000):
    """Few items that most baskets hold: searched as bitsets, whose equal rows are merged more than once."""
    matrix = rng.random((n, 14)) < rng.uniform(0.75, 0.99, 14)
    matrix[:, 3] |= matrix[:, 9]
    matrix[:, 5] = matrix[:, 11]
    return _as_baskets(matrix), int(n * rng.uniform(0.4, 0.55))


def wide(rng, n=3000):
    """Repeats of a few baskets over more than 64 items, so that a merged row takes several words."""
    kinds = rng.random((150, 90)) < 0.2
    return _as_baskets(kinds[rng.integers(150, size=n)]), n // 25


def random_options(rng, items):
    def some():
        return [item for item in items if rng.random() < 0.6] if rng.random() < 0.4 else None

    return {
        "min_confidence": [0, 0, 0.5, 2 / 3, 1][rng.integers(5)],
        "min_lift": [0, 0, 1, 1.2][rng.integers(4)],
        "max_size": [None, None, 2, 3, 4][rng.integers(5)],
        "max_consequent": [1, 1, 2, None][rng.integers(4)],
        "antecedent_items": some(),
        "consequent_items": some(),
        "non_redundant": bool(rng.random() < 0.4),
    }
