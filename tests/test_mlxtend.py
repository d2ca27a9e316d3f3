"""Each call is made on mlxtend itself too, and the frames must agree."""

import inspect
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rulewood as rw
from rulewood import mlxtend as ours

with warnings.catch_warnings():
    theirs = pytest.importorskip("mlxtend.frequent_patterns")
    from mlxtend.preprocessing import TransactionEncoder

# mlxtend warns of frames that are not boolean, and divides by zero in branches that it does not use.
pytestmark = pytest.mark.filterwarnings("ignore:::mlxtend")

MINERS = ["apriori", "fpgrowth", "fpmax", "hmine"]
BASKETS = [["milk", "eggs", "milk"], ["eggs"], [], ["tea", "milk"]]


def onehot(seed, nulls=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((32, 6)) < [0.7, 0, 0.6, 1, 0.8, 0.5], columns=[*"zyx", " w", "007", "7"])
    return frame.astype(float).mask(rng.random(frame.shape) < nulls) if nulls else frame


def in_one_order(frame):
    return frame.sort_values("itemsets", key=lambda sets: sets.map(sorted), ignore_index=True)


def assert_same_itemsets(miner, frame, **options):
    found, expected = (getattr(module, miner)(frame, **options) for module in (ours, theirs))
    if miner.startswith("fp"):
        found, expected = in_one_order(found), in_one_order(expected)
    # With null_values, mlxtend's dtypes for no rows depend on the step at which the last row went.
    fixed_dtypes = bool(len(found)) or not options.get("null_values")
    assert_frame_equal(found, expected, check_exact=True, check_dtype=fixed_dtypes)
    return found


def assert_same_rules(itemsets, **options):
    found, expected = (module.association_rules(itemsets, **options) for module in (ours, theirs))
    assert_frame_equal(found, expected, check_exact=True)
    return found


@pytest.mark.parametrize("name", [*MINERS, "association_rules"])
def test_same_arguments(name):
    def arguments(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [
            (p.name, p.kind, tuple(p.default) if isinstance(p.default, list) else p.default)
            for p in parameters
        ]

    assert arguments(ours) == arguments(theirs)


@pytest.mark.parametrize("miner", MINERS)
@pytest.mark.parametrize(
    "kind", [bool, int, float, pd.SparseDtype(bool, False), pd.SparseDtype(int, 0)], ids=str
)
def test_itemsets(miner, kind):
    for seed, use_colnames in enumerate([True, False]):
        frame = onehot(seed).astype(kind)
        assert len(assert_same_itemsets(miner, frame, min_support=0.25, use_colnames=use_colnames)) > 1


@pytest.mark.parametrize("miner", ["apriori", "fpgrowth", "hmine"])
@pytest.mark.parametrize("max_len", [0, 1, 2])
def test_max_len(miner, max_len):
    assert_same_itemsets(miner, onehot(2), min_support=0.125, max_len=max_len)


def test_fpmax_with_max_len_gives_only_maximal_itemsets():
    frame = onehot(2)
    maximal = theirs.fpmax(frame, 0.375)
    short = maximal[maximal["itemsets"].map(len) <= 2]
    assert 0 < len(short) < len(maximal)
    assert_frame_equal(in_one_order(ours.fpmax(frame, 0.375, max_len=2)), in_one_order(short))


@pytest.mark.parametrize("miner", MINERS)
def test_no_itemset(miner):
    for frame in (onehot(0).iloc[:, :3], onehot(0).iloc[:, :0]):
        assert not len(assert_same_itemsets(miner, frame, min_support=1.0))
    assert len(getattr(ours, miner)(onehot(0)[:0])) == 0


@pytest.mark.parametrize("miner", ["apriori", "fpgrowth", "hmine"])
def test_seven_of_a_hundred_pass_seven_percent(miner):
    frame = pd.DataFrame({"a": np.arange(100) < 7, "b": np.arange(100) < 7})
    assert getattr(ours, miner)(frame, 0.07)["support"].tolist() == [0.07] * 3


def test_columns_need_not_be_text():
    frame = onehot(0).set_axis([(1, "a"), (1, "b"), 2.5, 70, 3, "x"], axis=1)
    assert_same_rules(assert_same_itemsets("apriori", frame, use_colnames=True))


@pytest.mark.parametrize("miner", ["fpgrowth", "fpmax"])
def test_itemsets_with_null_values(miner):
    frames = (onehot(seed, 0.05) for seed in range(6))
    assert sum(
        len(assert_same_itemsets(miner, frame, min_support=0.125, null_values=True)) for frame in frames
    )


@pytest.mark.parametrize("use_colnames", [True, False])
def test_rules_with_null_values(use_colnames):
    frame = onehot(1, 0.1).iloc[:20, :5]
    itemsets = theirs.fpgrowth(frame, 0.2, null_values=True, use_colnames=use_colnames, max_len=3)
    rules = assert_same_rules(itemsets, num_itemsets=20, df_orig=frame, null_values=True, min_threshold=0.6)
    assert rules["representativity"].min() < 1


@pytest.mark.parametrize(
    "metric", inspect.signature(theirs.association_rules).parameters["return_metrics"].default
)
def test_rules_by_each_metric(metric):
    itemsets = theirs.fpgrowth(onehot(3)[:30], 0.1, use_colnames=True)
    middle = theirs.association_rules(itemsets, 30, min_threshold=0)[metric].quantile(0.5, "lower")
    assert len(assert_same_rules(itemsets, num_itemsets=30, metric=metric, min_threshold=middle))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_threshold": 2},
        {"return_metrics": ["lift", "support"]},
        {"support_only": True, "min_threshold": 0.3},
        {"support_only": True, "min_threshold": 0.3, "return_metrics": ["lift"]},
        {"support_only": True, "min_threshold": 2},
    ],
)
@pytest.mark.parametrize("miner", ["apriori", "hmine"])
def test_rule_options(miner, options):
    assert_same_rules(getattr(theirs, miner)(onehot(4), 0.2), **options)


def test_rules_from_frames_that_were_edited():
    itemsets = theirs.apriori(onehot(5), 0.2, use_colnames=True)
    assert len(
        assert_same_rules(pd.concat([itemsets, itemsets]).sample(frac=1, random_state=0).assign(note=1))
    )
    assert len(assert_same_rules(itemsets.assign(itemsets=itemsets["itemsets"].map(sorted))))
    assert len(assert_same_rules(theirs.fpmax(onehot(5), 0.2), support_only=True, min_threshold=0))
    assert not len(assert_same_rules(itemsets[:3]))


def test_too_many_rules_are_refused():
    itemsets = pd.DataFrame({"support": [1.0], "itemsets": [frozenset(range(40))]})
    with pytest.raises(rw.LimitError):
        ours.association_rules(itemsets, support_only=True)


def test_groceries(shared):
    baskets = [line.split(",") for line in (shared / "data/baskets/groceries.csv").read_text().splitlines()]
    encoder = ours.TransactionEncoder()
    frame = pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)
    itemsets = assert_same_itemsets("fpgrowth", frame, min_support=0.003, use_colnames=True)
    assert len(assert_same_rules(itemsets, min_threshold=0.3)) > 1000


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: m.apriori(onehot(0), 0)),
        (ValueError, lambda m: m.hmine(onehot(0), 1.5)),
        (ValueError, lambda m: m.fpgrowth(onehot(0) * 2)),
        (ValueError, lambda m: m.fpgrowth((onehot(0) * 2).astype(pd.SparseDtype(int, 0)))),
        (ValueError, lambda m: m.fpgrowth(onehot(0, 0.1) * 2, null_values=True)),
        (ValueError, lambda m: m.fpmax(onehot(0, 0.1))),
        (ValueError, lambda m: m.apriori(onehot(0).astype(str))),
        (ValueError, lambda m: m.association_rules(m.apriori(onehot(0))[:0])),
        (ValueError, lambda m: m.association_rules(onehot(0))),
        (ValueError, lambda m: m.association_rules(m.apriori(onehot(0)), metric="nope")),
        (KeyError, lambda m: m.association_rules(m.apriori(onehot(0)), return_metrics=["nope"])),
        (KeyError, lambda m: m.association_rules(m.fpmax(onehot(0)))),
        (KeyError, lambda m: m.association_rules(m.apriori(onehot(0))[1:])),
        (TypeError, lambda m: m.association_rules(m.apriori(onehot(0)), 32, null_values=True)),
        (TypeError, lambda m: m.association_rules(m.apriori(onehot(0)), df_orig=onehot(0), null_values=True)),
    ],
)
@pytest.mark.parametrize("module", [ours, theirs], ids=["ours", "theirs"])
def test_same_errors(module, error, call):
    with pytest.raises(error):
        call(module)


@pytest.mark.parametrize("sparse", [False, True])
def test_encoder(sparse):
    encoder, reference = ours.TransactionEncoder(), TransactionEncoder()
    found, expected = (each.fit_transform(BASKETS, sparse=sparse) for each in (encoder, reference))
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    assert (found != expected).sum() == 0
    assert vars(encoder) == vars(reference)
    assert encoder.inverse_transform(found) == reference.inverse_transform(reference.transform(BASKETS))
    np.testing.assert_array_equal(
        encoder.get_feature_names_out(), reference.get_feature_names_out(), strict=True
    )
    assert encoder.transform([["eggs"]], sparse=sparse).shape == (1, 3)
    with pytest.raises(KeyError):
        encoder.transform([["jam"]], sparse=sparse)


@pytest.mark.parametrize("baskets", [BASKETS, pd.Series(BASKETS, index=[*"abcd"])], ids=["list", "series"])
def test_encoder_gives_frames_on_request(baskets):
    encoders = (
        kind().set_output(transform="pandas") for kind in (ours.TransactionEncoder, TransactionEncoder)
    )
    assert_frame_equal(*(encoder.fit_transform(baskets) for encoder in encoders))


@pytest.mark.slow
def test_works_without_mlxtend():
    program = """
import sys
sys.modules["mlxtend"] = None
from rulewood.mlxtend.frequent_patterns import association_rules, fpgrowth
from rulewood.mlxtend.preprocessing import TransactionEncoder
frame = TransactionEncoder().set_output(transform="pandas").fit_transform([["a", "b"], ["a"]])
print(*association_rules(fpgrowth(frame, use_colnames=True))["antecedents"][0])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "b"
