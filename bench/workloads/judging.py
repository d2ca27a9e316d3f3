"""The statistics: p-values beside SciPy, groups beside a plain count, and swap randomisation."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload
from bench.workloads.assessing import Given, given
from rulewood._assessment.assess import whole_patterns
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets


def _many_rules(data: Data) -> tuple[rw.Transactions, rw.Rules]:
    db = rw.from_baskets(data.file("retail", "sparse"))
    rules = rw.mine_rules(db, min_count=4, max_size=4)
    return db, rules[np.random.default_rng(0).permutation(len(rules))[: data.size(50_000)]]


def _our_p_values(case: tuple[rw.Transactions, rw.Rules]) -> Run:
    return Run(lambda: rw.significance(*case, correction=None), lambda table: table["test_p_value"])


def _scipy_p_values(case: tuple[rw.Transactions, rw.Rules]) -> Run:
    from scipy.stats import hypergeom

    both, n, x, y = (case[1][name] for name in ("count", "n", "antecedent_count", "consequent_count"))
    return Run(lambda: hypergeom.sf(both - 1, n, x, y), np.asarray)


def _assessing(case: Given, **options: Any) -> Run:
    rng, n = np.random.default_rng(0), case.matrix.shape[0]
    kept = {"store": rng.integers(500, size=n), "customer": rng.integers(n // 20, size=n)}
    orders, items = case.matrix.nonzero()
    log = {"order": orders, "item": items, **{name: cells[orders] for name, cells in kept.items()}}
    db = rw.from_log(log, transaction="order", item="item", keep=list(kept))
    rules = rw.assess(db, case.rules)
    if options.pop("counts_only", False):
        return _counting_by_store(db, rules)
    return Run(lambda: rw.assess(db, rules, **options), lambda table: int(table["count"].sum()))


def _counting_by_store(db: rw.Transactions, rules: rw.Rules) -> Run:
    """`group_by` up to the matrix of counts, before it is spread into a row per rule and group."""
    sets = Sets.joined([whole_patterns(rules._patterns), *rules._patterns.sides])
    sets = sets.recoded(db._vocabulary.codes_of(rules._patterns.vocabulary))

    def count() -> Any:
        with Job("counting") as job:
            return db._aggregate(sets, job, db._grouping(["store"], job)).dense()

    return Run(count, lambda counts: int(counts[: len(rules)].sum()))


def _permutations(case: tuple[Any, int]) -> Run:
    db = rw.from_baskets(case[0])
    rules = rw.mine_rules(db, min_count=10, min_confidence=0.5)
    return Run(lambda: rw.permutation_test(db, rules, rounds=case[1]), len)


def workloads(data: Data) -> Iterator[Workload]:
    contenders = {OURS: _our_p_values, "SciPy": _scipy_p_values}
    close = partial(np.allclose, rtol=1e-7, atol=1e-290)
    yield Workload("p-values", "50,000 rules", partial(_many_rules, data), contenders, close)
    for path in (data.file("retail", "sparse"), data.file("connect", "dense")):
        for family, options in (
            ("500 groups", {"group_by": "store"}),
            ("500 groups, counts only", {"counts_only": True}),
            ("distinct", {"distinct": "customer"}),
        ):
            pair = {OURS: partial(_assessing, **options), "plain assess": _assessing}
            yield Workload(family, f"{path.stem} log", partial(given, data, path), dict(pair))
    groceries = next(iter(data.files.values())).with_name("groceries.csv")
    if groceries.exists():
        yield Workload(
            "1,000 permutations", "groceries", lambda: (groceries, data.size(1_000)), {OURS: _permutations}
        )
