"""Planted segments found, and false ones, beside pysubgroup and sliceline: `python -m bench.segments`.

Each tool gives its ten best segments of up to three conditions. A planted one is found if one of them
overlaps it by 0.9. A segment is false if its rows' true mean is no higher than that of all rows.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rulewood as rw
from bench.workload import OURS
from rulewood._runtime.arrays import Array, Bools

# The time-consuming call, and from its result to each segment's rows.
Search = tuple[Callable[[], Any], Callable[[Any], Sequence[Bools]]]
_K, _CONDITIONS, _BINS, _ROWS, _TABLES = 10, 3, 5, 10_000, 3


def planted_table(
    kind: str, n_rows: int, seed: int, effect: bool = True
) -> tuple[dict[str, Array], Array, list[Bools]]:
    """The columns, a target that is a "rate", a "rare event" or an "amount", and three segments' rows."""
    random = np.random.default_rng(seed)
    table = {
        "age": random.integers(18, 80, n_rows),
        "hours": random.normal(40, 12, n_rows),
        "region": random.choice(list("ABCDEFGHIJKL"), n_rows),
        "price": random.lognormal(3, 1, n_rows),
        "score": np.where(random.random(n_rows) < 0.12, np.nan, random.random(n_rows)),
        "plan": random.choice(list("abc"), n_rows),
        **{f"noise{at}": random.normal(size=n_rows) for at in range(4)},
    }
    planted = [
        (table["age"] >= 55) & (table["hours"] > 50),
        np.isin(table["region"], list("BEK")) & (table["price"] > 15) & (table["price"] <= 35),
        np.isnan(table["score"]) & (table["plan"] == "b"),
    ]
    raised = np.any(planted, axis=0) & effect
    if kind == "amount":
        return table, random.lognormal(3, 1, n_rows) * np.where(raised, 2.5, 1), planted
    rates = (0.4, 0.1) if kind == "rate" else (0.15, 0.01)
    return table, random.random(n_rows) < np.where(raised, *rates), planted


def best_overlaps(planted: Sequence[Bools], found: Sequence[Bools]) -> list[float]:
    return [max(((own & rows).sum() / (own | rows).sum() for rows in found), default=0) for own in planted]


def ours(frame: Any, y: Array) -> Search:
    return lambda: rw.segments(frame, y, _K), lambda found: rw.matches(frame, found).toarray().T


def pysubgroup(frame: Any, y: Array, intervals_only: bool = False) -> Search:
    """Apriori for a rate and a beam for an amount. One-sided thresholds find more, and take longer."""
    import pysubgroup as ps

    data, is_rate = frame.assign(target=y), y.dtype == bool
    target = ps.BinaryTarget("target", True) if is_rate else ps.NumericTarget("target")
    quality = ps.StandardQF(0.5) if is_rate else ps.StandardQFNumeric(0.5)

    def search() -> Any:
        selectors = ps.create_selectors(data, nbins=_BINS, intervals_only=intervals_only, ignore=["target"])
        task = ps.SubgroupDiscoveryTask(
            data, target, selectors, quality, result_set_size=_K, depth=_CONDITIONS
        )
        return (ps.Apriori() if is_rate else ps.BeamSearch()).execute(task)

    return search, lambda found: [np.asarray(each.covers(data)) for _, each, *_ in found.results]


def sliceline(frame: Any, y: Array) -> Search:
    """It takes only categories, so numbers are first cut into quantiles."""
    import pandas as pd
    from sliceline.slicefinder import Slicefinder

    def coded(column: Any) -> Any:
        return pd.factorize(
            pd.qcut(column, _BINS, duplicates="drop") if column.dtype.kind in "if" else column
        )[0]

    codes = frame.apply(coded).to_numpy()
    finder = Slicefinder(alpha=0.95, k=_K, max_l=_CONDITIONS, min_sup=0.01, verbose=False)
    return (
        lambda: finder.fit(codes, y.astype(float)),
        lambda fitted: fitted.transform(codes).T.astype(bool) if len(fitted.top_slices_) else [],
    )


TOOLS = {OURS: ours, "pysubgroup": pysubgroup, "sliceline": sliceline}


def main() -> None:
    import pandas as pd

    print("| Target | Planted | Tool | CPU seconds | Listed | Found | Best overlap | False |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for kind in ("rate", "rare event", "amount"):
        for effect in (True, False):
            for name, tool in TOOLS.items():
                figures = []
                for seed in range(_TABLES):
                    table, y, planted = planted_table(kind, _ROWS, seed, effect)
                    search, rows_of = tool(pd.DataFrame(table), y)
                    start = time.process_time()
                    result = search()
                    seconds, found = time.process_time() - start, rows_of(result)
                    raised = np.any(planted, axis=0) & effect
                    overlaps = np.multiply(best_overlaps(planted, found), effect)
                    n_false = sum(raised[rows].mean() <= raised.mean() for rows in found)
                    figures.append([seconds, len(found), sum(overlaps >= 0.9), overlaps.mean(), n_false])
                means = " | ".join(f"{mean:.2f}" for mean in np.mean(figures, axis=0))
                print(f"| {kind} | {3 * effect} | {name} | {means} |", flush=True)


if __name__ == "__main__":
    main()
