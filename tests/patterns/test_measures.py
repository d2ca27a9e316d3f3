import csv
import math
import re
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import rulewood as rw
from rulewood._results.measures import ItemsetMeasure, RuleMeasure, itemset_measure, rule_measure
from tests.brute import as_sets, letters

HYPERGEOMETRIC = {"p_value", "hyper_confidence", "hyper_lift"}


def measure(name, *counts):
    return rule_measure(name, *(np.array([count]) for count in counts))[0]


def by_the_book(a, x, y, n):
    """Each measure from probabilities, as it is usually written, in as many digits as the context has."""
    xy, px, py = Decimal(a) / n, Decimal(x) / n, Decimal(y) / n
    cells = [xy, px - xy, py - xy, 1 - px - py + xy]
    expected = [px * py, px * (1 - py), (1 - px) * py, (1 - px) * (1 - py)]
    terms = [cell * (cell / chance).ln() for cell, chance in zip(cells, expected, strict=True)]
    confidence, without, leverage = xy / px, cells[2] / (1 - px), xy - px * py
    odds, agreement = cells[0] * cells[3] / (cells[1] * cells[2]), expected[0] + expected[3]

    def purity(p):
        return p * p + (1 - p) ** 2

    return {
        "support": xy,
        "confidence": confidence,
        "lift": confidence / py,
        "leverage": leverage,
        "jaccard": xy / (px + py - xy),
        "conviction": (1 - py) / (1 - confidence),
        "odds_ratio": odds,
        "coverage": px,
        "added_value": confidence - py,
        "certainty": (confidence - py) / (1 - py),
        "chi_squared": n * sum((cell - e) ** 2 / e for cell, e in zip(cells, expected, strict=True)),
        "cosine": xy / (px * py).sqrt(),
        "confidence_difference": confidence - without,
        "gini": px * purity(confidence) + (1 - px) * purity(without) - purity(py),
        "imbalance": abs(px - py) / (px + py - xy),
        "implication_index": (cells[1] - expected[1]) * (n / expected[1]).sqrt(),
        "j_measure": sum(terms[:2]),
        "kappa": (cells[0] + cells[3] - agreement) / (1 - agreement),
        "kulczynski": (xy / px + xy / py) / 2,
        "laplace": Decimal(a + 1) / (x + 2),
        "lerman": leverage * (n / (px * py)).sqrt(),
        "max_confidence": max(xy / px, xy / py),
        "normalized_mutual_information": sum(terms)
        / min(-p * p.ln() - (1 - p) * (1 - p).ln() for p in (px, py)),
        "phi": leverage / (expected[0] * expected[3]).sqrt(),
        "relative_risk": confidence / without,
        "rule_power_factor": xy * confidence,
        "sebag": xy / cells[1],
        "yule_q": (odds - 1) / (odds + 1),
        "yule_y": (odds.sqrt() - 1) / (odds.sqrt() + 1),
        "counterexample": (xy - cells[1]) / xy,
        "confirmed_confidence": 2 * confidence - 1,
        "goodman_kruskal_lambda": (max(cells[:2]) + max(cells[2:]) - max(py, 1 - py)) / min(py, 1 - py),
        "zhang": (confidence - without) / max(confidence, without),
    }


@pytest.mark.parametrize("n", [1000, 9835, 3_000_000_000, 4_294_967_297, 10**10, 10**12])
def test_no_formula_overflows_or_cancels(n):
    rng = np.random.default_rng(n)
    for _ in range(40):
        x, y = (int(share * n) for share in rng.uniform(0.2, 0.8, 2))
        a = x * y // n + int(rng.choice([0, 1, -2, n // 3000, n // 30]))
        with localcontext(prec=90):
            expected = by_the_book(a, x, y, n)
        assert set(expected) == set(rw.RULE_MEASURES) - HYPERGEOMETRIC
        for name, value in expected.items():
            assert measure(name, a, x, y, n) == pytest.approx(float(value), rel=1e-11, abs=1e-70), name
        assert measure("leverage", a, x, y, n) == float(a * n - x * y) / float(n * n)
        assert measure("lift", a, x, y, n) == float(a * n) / float(x * y)


def test_rule_measures_equal_those_of_arules(shared):
    with (shared / "reference/arules/groceries_rules.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    counts = [np.array([int(row[name]) for row in rows]) for name in list(rows[0])[2:5]]
    assert {*list(rows[0])[5:], "zhang"} == set(rw.RULE_MEASURES)
    for name in list(rows[0])[5:]:
        expected = np.array([float(row[name] or "nan") for row in rows])
        found, known = rule_measure(name, *counts, 9835), ~np.isnan(expected)
        assert np.isfinite(found[~known]).all(), name
        # Near independence, arules' own mutual information is off by about 1e-16.
        np.testing.assert_allclose(found[known], expected[known], rtol=1e-9, atol=1e-15, err_msg=name)


def test_itemset_measures_equal_those_of_arules(shared):
    with (shared / "reference/arules/groceries_itemsets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    table = rw.assess_itemsets(db, [row["items"] for row in rows])
    for name in rw.ITEMSET_MEASURES:
        np.testing.assert_allclose(table[name], [float(row[name]) for row in rows], rtol=1e-9, err_msg=name)


def test_fractions_are_the_nearest_doubles():
    rules = rw.assess(rw.from_baskets(letters("ab ab ab ac c c d d")), [("a", "b"), ("b", "a")])
    expected = {"conviction": 5 / 2, "odds_ratio": math.inf, "kulczynski": 7 / 8, "chi_squared": 24 / 5}
    assert {name: rules[name][0] for name in expected} == expected
    assert rules["p_value"][0] == 1 / 14
    assert rules["conviction"][1] == math.inf


def test_a_rule_with_no_exception_takes_the_limits():
    counts = (10, 10, 25, 100)
    assert [measure(name, *counts) for name in ("yule_q", "yule_y", "sebag")] == [1, 1, math.inf]
    assert measure("j_measure", *counts) == pytest.approx(0.1 * math.log(4))
    assert measure("normalized_mutual_information", 10, 10, 10, 100) == pytest.approx(1)
    assert measure("yule_y", 0, 10, 25, 100) == -1


@pytest.mark.parametrize("counts", [(0, 0, 0, 0), (0, 0, 3, 9), (0, 3, 0, 9), (9, 9, 9, 9), (3, 3, 9, 9)])
def test_degenerate_tables_warn_of_nothing(counts):
    values = {name: measure(name, *counts) for name in rw.RULE_MEASURES}
    assert values["p_value"] == 1
    assert math.isnan(values["phi"])
    assert math.isnan(values["confidence"]) == (counts[1] == 0)


@pytest.mark.parametrize("name", ["leverage", "p_value"])
def test_long_tables_are_computed_in_pieces(name):
    count = np.arange(40_000) % 7
    found = rule_measure(name, count, count + 3, count + 5, 100)
    np.testing.assert_array_equal(found, np.resize(found[:7], len(count)))
    assert found[6] == measure(name, 6, 9, 11, 100)


def test_itemset_lift_neither_underflows_nor_overflows():
    n, item_counts = 10**10, np.array([9 * 10**9] * 2000 + [3, 0])
    sets = [[], [2000], [0, 2000], list(range(40)), list(range(2000)), [0, 2001], [*range(99), 2001]]
    count = np.array([n, 3, 2, 5, 7, 0, 0])
    expected = [
        float(Fraction(int(c), n) / math.prod(Fraction(int(item_counts[i]), n) for i in items))
        for c, items in zip(count[:5], sets, strict=False)
    ]
    found = itemset_measure("lift", count, n, as_sets(sets), item_counts)
    np.testing.assert_allclose(found, [*expected, np.nan, np.nan], rtol=1e-10)


def test_the_registries_are_read_only():
    for registry in (rw.RULE_MEASURES, rw.ITEMSET_MEASURES):
        with pytest.raises(TypeError):
            registry["mine"] = "anything"


def test_the_docs_list_the_registries():
    page = (Path(__file__).parents[2] / "docs/measures.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)` \| (.*) \|$", page.replace("\\|", "|"), re.MULTILINE)
    assert listed == [*rw.RULE_MEASURES.items(), *rw.ITEMSET_MEASURES.items()]


def test_the_types_name_every_measure():
    assert get_args(RuleMeasure) == tuple(rw.RULE_MEASURES)
    assert get_args(ItemsetMeasure) == tuple(rw.ITEMSET_MEASURES)
