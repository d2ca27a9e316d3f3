import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rulewood as rw
from rulewood import plot
from tests.results.tables import random_rules, rules_on, shop_rules

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plt = pytest.importorskip("matplotlib.pyplot")

NAMES = [r"$\nope$", "_hidden", "A&B <x>"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def labels(ax):
    """Every text that is drawn, once the figure is laid out."""
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    ticks = [*ax.get_yticklabels(), *ax.get_xticklabels()] if ax.axison else []
    return [text for text in [*ax.texts, *legend, *ticks] if text.get_text()]


def texts(ax):
    return [text.get_text() for text in labels(ax)]


def assert_legible(ax, drawn):
    frame, boxes = ax.figure.bbox.padded(1), [text.get_window_extent() for text in drawn]
    assert all(frame.contains(*box.min) and frame.contains(*box.max) for box in boxes)
    assert not any(a.padded(-0.5).overlaps(b.padded(-0.5)) for a, b in itertools.combinations(boxes, 2))
    assert min(text.get_fontsize() for text in drawn) >= 8


def points(ax):
    return sorted(tuple(point) for dots in ax.collections for point in dots.get_offsets().tolist())


def test_scatter_puts_each_rule_at_its_measures():
    _, given = plt.subplots()
    assert plot.scatter(shop_rules(), ax=given) is given
    assert points(given) == [(0, 0), (3 / 8, 3 / 4), (3 / 8, 1)]
    assert (given.get_xlabel(), given.get_ylabel()) == ("support", "confidence")
    assert given.get_title() == "4 rules (1 undefined, not drawn)"


def test_scatter_marks_infinity():
    ax = plot.scatter(shop_rules(), x="count", y="conviction", color=None)
    assert ax.get_yticklabels()[-1].get_text() == "∞"
    assert points(ax) == [(0, 1), (3, 2.5), (3, ax.get_yticks()[-1])]


def test_scatter_by_class_names_the_common_ones():
    ax = plot.scatter(random_rules(300), color="consequent")
    assert len(points(ax)) == 300
    assert [text.get_text()[:4] for text in ax.get_legend().get_texts()] == ["item"] * 8 + ["othe"]


def test_a_large_scatter_keeps_its_outline():
    rules = random_rules(100_000)
    drawn = np.array(points(plot.scatter(rules)))
    assert len(drawn) < 50_000
    best = rules.sort("lift")[0]
    assert [best["support"][0], best["confidence"][0]] in drawn.tolist()
    assert drawn[:, 0].max() == pytest.approx(rules["support"].max(), rel=0.05)


def test_matrix_has_a_cell_for_each_rule():
    ax = plot.matrix(rules_on(["ab", "ab", "c", "ac"], [("a", "c"), ("a", "b"), ("b", "a")]))
    assert texts(ax) == ["a", "b", "b", "a", "c"]
    assert ax.images[0].get_array()[:, :, 3].tolist() == [[1, 0, 1], [0, 1, 0]]


def test_graph_has_an_edge_for_each_item_of_the_best_rules():
    ax = plot.graph(shop_rules(), color="count", top=3)
    assert (len(ax.patches), len(points(ax))) == (7, 3)
    assert ax.get_title().startswith("3 of 4 rules, the highest by count")


def test_item_frequency():
    ax = plot.item_frequency(rw.from_baskets([["a", "b"], ["b"], ["b", "c"], ["c"]]), top=2)
    assert [bar.get_width() for bar in ax.patches] == [0.75, 0.5]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["b", "c"]


def test_long_names_stay_legible():
    name = "a very long name of a product, with its brand, its size and number {}".format
    rules = random_rules(500, label=name)
    ax = plot.graph(rules)
    assert_legible(ax, labels(ax))
    for ax in (plot.matrix(rules), plot.item_frequency(rw.from_baskets(list(rules["antecedent"])))):
        labels(ax)
        assert_legible(ax, ax.get_yticklabels())


def test_names_stay_text():
    rules = rules_on([NAMES], list(itertools.permutations(NAMES, 2)))
    model = rw.ID3Classifier().fit({"x": NAMES}, NAMES)
    pictures = [plot.scatter(rules, color="consequent"), plot.graph(rules), plot.matrix(rules)]
    for ax in (*pictures, plot.item_frequency(rw.from_baskets([NAMES])), plot.tree(model)):
        assert all(name in " ".join(texts(ax)) for name in NAMES)


@pytest.mark.parametrize("draw", [plot.scatter, plot.graph, plot.matrix])
@pytest.mark.slow
def test_no_rules_and_undefined_ones(draw):
    for rules in (shop_rules()[:0], shop_rules()[2]):
        ax = draw(rules)
        labels(ax)
        assert ax.get_title().startswith(f"{len(rules)} rule")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.scatter(shop_rules(), x="suport"), "Did you mean 'support'"),
        (lambda: plot.matrix(shop_rules(), color="consequent"), "does not hold numbers"),
        (lambda: plot.graph([("a", "b")]), "expected Rules"),
        (lambda: plot.graph(shop_rules(), top=0), "top must be"),
        (lambda: plot.graph(shop_rules(), ax=[]), "one matplotlib Axes"),
        (lambda: plot.tree(shop_rules()), "fitted rulewood tree"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(rw.InputError, match=message):
        call()
    assert not plt.get_fignums()


@pytest.mark.slow
def test_a_missing_matplotlib_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import rulewood as rw, rulewood.plot;"
        "rulewood.plot.item_frequency(rw.from_baskets([[1]]))"
    )
    assert (
        "'plot' extra"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def grid_tree(*sizes):
    """A leaf for each combination of values."""
    rows = np.array(list(itertools.product(*map(range, sizes))))
    X = {f"column {at}": [f"value {value}" for value in values] for at, values in enumerate(rows.T)}
    return rw.ID3Classifier().fit(X, np.arange(len(rows)).astype(str))


def test_a_small_tree():
    model = rw.ID3Classifier().fit({"sky": ["sun", "sun", "rain"]}, ["go", "go", "stay"])
    assert texts(plot.tree(model)) == [
        "all rows",
        "go (3/1)",
        "sky=rain",
        "stay (1)",
        "sky=sun",
        "go (2)",
    ]
    assert texts(plot.tree(model, max_depth=0)) == ["all rows", "go (3/1) …", "1 of 3 nodes"]
    assert texts(plot.tree(rw.SDRRegressor().fit({"x": [1, 2]}, [1.0, 4.0]))) == [
        "all rows",
        "2.5 (2, std 1.5)",
    ]


def test_a_purer_leaf_is_deeper():
    model = rw.ID3Classifier().fit({"x": list("aaaabbbbcccc")}, list("yyyyyyynnnnn"))
    _, pure, mixed, other = (patch.get_facecolor() for patch in plot.tree(model).patches)
    assert pure[:3] == mixed[:3] != other[:3]
    assert other[3] == pure[3] > mixed[3]


def test_equations_rules_and_committees_are_drawn():
    X = {"x": np.arange(100)}
    pictures = [
        (rw.ModelTreeRegressor().fit(X, np.where(X["x"] < 50, X["x"], 200)), "0 + 1*x (50, RMSE 0)"),
        (rw.RuleSetClassifier().fit(X, X["x"] < 50), "else"),
        (rw.TreeClassifier(trials=3).fit(X, X["x"] % 40 < 20), "tree 1 of 3"),
    ]
    for model, expected in pictures:
        ax = plot.tree(model)
        assert expected in texts(ax)
        assert_legible(ax, labels(ax))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.slow
def test_a_tree_of_60_leaves_has_no_overlap():
    model = grid_tree(5, 4, 3)
    ax = plot.tree(model)
    assert (model.get_n_leaves(), len(ax.patches)) == (60, 86)
    assert_legible(ax, labels(ax))
    with pytest.warns(rw.RulewoodWarning, match="inches"):
        plot.tree(model, ax=plt.subplots()[1])


def test_a_trees_text_stays_in_its_boxes_when_the_layout_shrinks_the_axes():
    figure, (ax, below) = plt.subplots(2, figsize=(5, 5), dpi=200, layout="constrained")
    plot.tree(grid_tree(2, 2), ax=ax)
    below.barh(["a long label that takes half of the figure"], [1])
    figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert len(ax.texts) == 2 * len(boxes) > 0
    for extent in (text.get_window_extent() for text in ax.texts):
        assert any(box.contains(*extent.min) and box.containsx(extent.x1) for box in boxes)


@pytest.mark.filterwarnings("ignore:The number of unique classes", "ignore:.*like an id")
def test_a_huge_tree_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr("rulewood.plot._tree._MOST_ROWS", 10)
    assert plot.tree(grid_tree(5, 4)).texts[-1].get_text() == "6 of 26 nodes"
    assert plot.tree(grid_tree(30)).texts[-1].get_text() == "11 of 31 nodes"


@pytest.mark.parametrize(
    ("script", "target", "pictures"),
    [("iris_plots.py", "iris.png", ["iris.png"]), ("readme_pictures.py", ".", ["scatter.png", "tree.png"])],
)
@pytest.mark.slow
def test_the_example_scripts(tmp_path, monkeypatch, script, target, pictures):
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / target)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / script))
    assert sorted(path.name for path in tmp_path.iterdir()) == pictures
    assert script != "iris_plots.py" or len(names["rules"]) == 79
