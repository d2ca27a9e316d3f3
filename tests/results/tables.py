"""Small tables whose counts come from plain Python sets."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from rulewood._results.patterns import Origin, Search, computed_columns
from rulewood._results.reading import given_itemsets, given_rules
from rulewood._results.tables import Itemsets, Rules

AWKWARD = [
    *("nuts, salted", '12" pizza', "A&B <x>", "Joe's", "thé", "=1+1", "{x}", "a => b", "007", "NA"),
    *("!sale", "¬x", "'q'", "two\nlines", "tab\there", "a;b|c", "back\\slash", "$5 or $6", "x<=2.45", "寿司"),
    *("</script><img src=x onerror=alert(1)>", "a->b", "[1", "2)", "# c", "_x0041_", "bell\x07"),
]
MINED = Origin(mined_on="f" * 64, search=Search(5, 0, 1, 4, None))


def listed(patterns):
    """Each pattern as a tuple of lists of items."""
    return list(zip(*(patterns.vocabulary.to_lists(side) for side in patterns.sides), strict=True))


def count(baskets, items):
    return sum(set(items) <= set(basket) for basket in baskets)


def rules_on(baskets, rules, origin=None, **added):
    patterns = replace(given_rules(rules), origin=origin or Origin())
    rows = [[count(baskets, items) for items in (x + y, x, y)] for x, y in listed(patterns)]
    counts = np.array(rows, np.int64).reshape(-1, 3).T
    return _with(Rules._from_counts(patterns, *counts, len(baskets)), added)


def itemsets_on(baskets, itemsets, **added):
    patterns = given_itemsets(itemsets)
    counts = np.array([count(baskets, items) for (items,) in listed(patterns)], np.int64)
    item_counts = np.array([count(baskets, [item]) for item in patterns.vocabulary.items], np.int64)
    return _with(Itemsets._from_counts(patterns, counts, len(baskets), item_counts), added)


def _with(table, added):
    table = table._with_columns({name: pa.array(cells) for name, cells in added.items()})
    return table._with(replace(table._patterns, computed=computed_columns(added)))


def shop_rules(**added):
    """Four rules: an ordinary one, one with infinite conviction, one with NaN, one with no antecedent."""
    baskets = ["ab", "ab", "ab", "ac", "c", "c", "d", "d"]
    return rules_on(baskets, [("a", "b"), ("b", "a"), (["q", "a"], "b"), ([], ["c", "d"])], MINED, **added)


def awkward_rules():
    pairs = [(AWKWARD[at : at + 2], AWKWARD[at - 1]) for at in range(len(AWKWARD))]
    return rules_on([AWKWARD, AWKWARD[::2], AWKWARD[:9], AWKWARD[5:], []], pairs, note=AWKWARD)


def random_rules(n_rules, n_items=200, label="item {:03}".format):
    """Rules with plausible counts that no baskets stand behind."""
    rng = np.random.default_rng(0)
    steps = rng.integers(1, n_items // 3, (n_rules, 3))
    steps[:, 0] = rng.integers(0, n_items, n_rules)
    codes = steps.cumsum(axis=1) % n_items
    labels = pa.array([label(code) for code in range(n_items)])
    antecedents = pa.FixedSizeListArray.from_arrays(labels.take(codes[:, 1:].ravel()), 2)
    consequents = pa.FixedSizeListArray.from_arrays(labels.take(codes[:, 0]), 1)
    x = (20 * rng.lognormal(1.5, 0.8, n_rules)).astype(np.int64) + 2
    both = np.ceil(x * rng.beta(2, 4, n_rules)).astype(np.int64)
    patterns = given_rules(pa.table({"antecedent": antecedents, "consequent": consequents}))
    return Rules._from_counts(patterns, both, x, np.maximum(both, 3000 + 40 * codes[:, 0]), 100_000)


def assert_same(table, expected):
    assert type(table) is type(expected)
    assert table.columns == expected.columns
    for name in table.columns:
        got, wanted = table._arrow_column(name), expected._arrow_column(name)
        got, wanted = repr(got.to_pylist()), repr(wanted.to_pylist())
        assert got == wanted, f"{name}: {got} is not {wanted}"
