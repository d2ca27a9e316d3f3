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


@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 5}, {"tolerance": -0.1}, {"tolerance": 20}])
def test_bad_options_are_named(options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.compare(period(1, 2), period(1, 2), [(0, 1)], **options)
