import numpy as np
import pytest
from scipy import optimize, stats

import rulewood as rw
from rulewood._assessment.compare import _ratio_score
from tests.assessment.shops import of_matrix, paired
from tests.brute import letters


def period(hits, trials):
    return of_matrix(
        np.repeat([[True, True], [True, False], [False, True]], [hits, trials - hits, 1], axis=0)
    )


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ((600, 1000), (400, 1000), "weaker"),
        ((60_000, 100_000), (58_000, 100_000), "weaker"),
        ((400, 1000), (600, 1000), "stronger"),
        ((600, 1000), (590, 1000), "held"),
        ((50, 50), (50, 50), "held"),
        ((3, 3), (3, 3), "inconclusive"),
        ((6, 10), (6, 10), "inconclusive"),
        ((0, 50), (0, 50), "inconclusive"),
        ((0, 0), (6, 10), "no_evidence"),
        ((6, 10), (0, 0), "no_evidence"),
    ],
)
def test_verdicts(before, after, verdict):
    found = rw.compare(period(*before), period(*after), [(0, 1)])
    assert found["verdict"].tolist() == [verdict]
    assert (found["count"][0], found["antecedent_count"][0]) == after
    np.testing.assert_equal(found["confidence_before"][0], before[0] / before[1] if before[1] else np.nan)
    p = stats.fisher_exact([[hits, trials - hits] for hits, trials in (before, after)]).pvalue
    np.testing.assert_allclose(found["change_p_value"], np.nan if verdict == "no_evidence" else p, rtol=1e-9)


def test_tolerance_and_alpha_move_the_verdict():
    def verdict(**options):
        return rw.compare(period(120, 200), period(110, 200), [(0, 1)], **options)["verdict"][0]

    assert [verdict(tolerance=t) for t in (0, 0.2, 0.3, 1)] == [
        "inconclusive",
        "inconclusive",
        "held",
        "held",
    ]
    assert verdict(alpha=0.5) == "weaker"


def test_the_score_is_that_of_the_constrained_likelihood():
    hits, trials, old_hits, old_trials, ratio = 36, 40, 16, 80, 0.8

    def slope(rate):
        return (
            (hits + old_hits) / rate
            - ratio * (trials - hits) / (1 - ratio * rate)
            - (old_trials - old_hits) / (1 - rate)
        )

    rate = optimize.brentq(slope, 1e-9, 1 - 1e-9)
    cells = ((hits, trials, ratio * rate), (old_hits, old_trials, rate))
    pearson = sum((k - n * p) ** 2 / (n * p * (1 - p)) for k, n, p in cells)
    assert _ratio_score(*np.array([[hits], [trials], [old_hits], [old_trials]]), ratio)[
        0
    ] ** 2 == pytest.approx(pearson)


def test_a_planted_change_is_found_and_nothing_else():
    rng = np.random.default_rng(0)
    before, rules = paired(rng, 4000, 0.6, n_pairs=100)
    after, _ = paired(rng, 4000, [0.4, 0.8] + [0.6] * 98, n_pairs=100)
    found = rw.compare(of_matrix(before), of_matrix(after), rules)
    assert found["verdict"].tolist() == ["weaker", "stronger"] + ["held"] * 98
    alone = rw.compare(of_matrix(before), of_matrix(after), rules[:2])["change_p_value"]
    assert found["change_p_value"][:2].min() == pytest.approx(50 * alone.min(), abs=0)


def test_a_loss_just_past_the_tolerance_is_rarely_called_held():
    rng = np.random.default_rng(1)
    (before, rules), (after, _) = (paired(rng, 300, confidence, n_pairs=1000) for confidence in (0.6, 0.479))
    assert 0 < (rw.compare(of_matrix(before), of_matrix(after), rules)["verdict"] == "held").mean() < 0.05


def test_each_unknown_item_is_named_once():
    before, after = rw.from_baskets(letters("ab a")), rw.from_baskets(letters("ab ac"))
    with pytest.warns(rw.RulewoodWarning) as caught:
        found = rw.compare(before, after, [("q", "a"), ("c", "a"), ("a", "c")])
    assert [str(warning.message).split("'")[1::2] for warning in caught] == [["q"], ["c"]]
    assert found["verdict"].tolist() == ["no_evidence", "no_evidence", "inconclusive"]
    assert len(rw.compare(before, after, [])["verdict"]) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0},
        {"alpha": 5},
        {"tolerance": -0.1},
        {"tolerance": 20},
        {"measure": "phi"},
        {"adjust": "basket_size"},
        {"customer": "c"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.compare(period(1, 2), period(1, 2), [(0, 1)], **options)


def households(rng, confidences, n_pairs=30):
    """Regulars of very different sizes, each with a confidence of their own."""
    customer = np.repeat(np.arange(300), np.ceil(rng.lognormal(2, 1, 300)).astype(int))
    habits = rng.beta(confidences, 1 - np.asarray(confidences), (300, n_pairs))
    matrix, rules = paired(rng, len(customer), habits[customer], n_pairs=n_pairs)
    return of_matrix(matrix, who=customer), customer, rules


@pytest.mark.parametrize("measure", ["confidence", "lift", "adjusted_lift"])
def test_random_halves_of_the_customers_rarely_differ_but_a_real_change_shows(measure):
    rng = np.random.default_rng(2)
    db, customer, rules = households(rng, 0.5)
    splits_with_a_change = 0
    for _ in range(30):
        half = (rng.random(300) < 0.5)[customer]
        found = rw.compare(db.filter(half), db.filter(~half), rules, measure=measure)
        splits_with_a_change += (found["change_p_value"] <= 0.05).any()
    assert splits_with_a_change <= 4
    assert "alike within who" in str(found)
    later, _, _ = households(rng, [0.1] + [0.5] * 29)
    verdicts = rw.compare(db, later, rules, measure=measure)["verdict"]
    assert verdicts[0] == "weaker"
    assert not {"weaker", "stronger"} & set(verdicts[1:])


def test_a_named_customer_counts_however_few_its_values():
    def side(habits):
        customer = np.arange(2000) % 10
        return of_matrix(
            np.column_stack([np.ones(2000, bool), customer < habits]), card=customer + habits * 10
        )

    assert rw.compare(side(4), side(6), [(0, 1)])["verdict"][0] == "stronger"
    assert rw.compare(side(4), side(6), [(0, 1)], customer="Card")["verdict"][0] == "inconclusive"
    with pytest.raises(rw.InputError, match="Did you mean 'card'"):
        rw.compare(side(4), side(6), [(0, 1)], customer="cart")


def test_a_consequent_in_season_is_no_stronger_link():
    def season(rates, seed):
        rng = np.random.default_rng(seed)
        x = rng.random(20_000) < 0.2
        return of_matrix(
            np.column_stack([x, rng.random(20_000) < np.where(x, *rates), rng.random(20_000) < 0.5])
        )

    sides = season((0.15, 0.05), 0), season((0.45, 0.15), 1), [(0, 1)]
    assert "measure='lift'" in " ".join(str(rw.compare(*sides)).split())
    found = rw.compare(*sides, measure="lift")
    assert found["verdict"][0] == "held"
    assert found["lift_before"] == rw.assess(sides[0], sides[2])["lift"]
    found = rw.compare(*sides, measure="adjusted_lift", adjust="basket_size")
    assert found["verdict"][0] == "held"
    assert (
        found["adjusted_lift_before"] == rw.assess(sides[0], sides[2], adjust="basket_size")["adjusted_lift"]
    )
    assert rw.compare(sides[0], season((0.45, 0.05), 1), sides[2], measure="lift")["verdict"][0] == "stronger"


def test_sides_that_share_transactions_are_refused():
    def log(orders, seed=0, kind=int):
        items = np.random.default_rng(seed).integers(50, size=(300, 3))[orders]
        rows = {"order": [kind(order) for order in np.repeat(orders, 3)], "item": items.ravel()}
        return rw.from_log(rows, transaction="order", item="item")

    early, late, rule = np.arange(200), np.arange(180, 300), [(0, 1)]
    db = of_matrix(np.random.default_rng(0).random((300, 9)) < 0.5)
    for sides in (
        (log(early), log(late)),
        (log(early), log(late, kind=str)),
        (db, db),
        (db, db.with_columns(one=np.ones(300)).filter(np.arange(300) > 250)),
    ):
        with pytest.raises(rw.InputError, match="share transactions"):
            rw.compare(*sides, rule)
    assert len(rw.compare(log(early), log(early, seed=1), rule)) == 1  # the numbers start again
    assert len(rw.compare(db.filter(np.arange(300) < 99), db.filter(np.arange(300) >= 99), rule)) == 1
