"""The rules of one size that look promising on a half, by a rough test of each antecedent item."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulewood._kernels.stats.screening import PAIR, Screen
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.discovery.halves import Half, as_sets
from rulewood._search.queries import ItemLimits
from rulewood._transactions.sets import Sets, distinct_sets, spans

LEAST_COUNT = 3

# Past this many steps, the screen looks at only a sample of the largest baskets.
_LEAST_STEPS, _STEPS_PER_ENTRY = 1e9, 500
_STEPS_PER_TASK = 1 << 23
_MOST_PARTS = 4


class Screened(NamedTuple):
    rules: Codes
    p: Floats  # the worst over the antecedent's items
    observed: Floats
    expected: Floats  # the least over the antecedent's items, each given the others
    n_rules: float  # about how many rules were looked at


def screen(
    half: Half, size: int, limits: ItemLimits, min_count: int, max_p: float, min_odds: float, job: Job
) -> Screened:
    """The rules of `size` items in which each antecedent item, given the others, meets every threshold."""
    rows = _affordable_rows(half, size, min_count)
    min_count = max(LEAST_COUNT, min_count * len(rows) // max(len(half), 1))

    def new_screen() -> Screen:
        masks = limits.in_antecedent, limits.in_consequent
        return Screen(half.baskets, half.cells, half.n_cells, *masks, min_count, job.stop)

    bases, holders = np.empty((1, 0), np.int32), Sets.of_sizes(np.array([len(rows)]), rows)
    for _ in range(size - 2):
        bases, holders = job.run(lambda: _extended(new_screen(), bases, holders))  # noqa: B023
    steps = holders.sizes * int(np.sum(half.baskets.sizes**2) // max(len(half), 1) + 1) + 1000
    # A few threads share a single base; each holds a copy of its baskets.
    n_parts = min(job.threads, _MOST_PARTS) if len(bases) == 1 and steps[0] > _STEPS_PER_TASK else 1
    tasks = [(span, part) for span in spans(steps, _STEPS_PER_TASK) for part in range(n_parts)]
    least_z = -NormalDist().inv_cdf(max_p)

    def pairs(task: tuple[slice, int]) -> tuple[Array, int]:
        span, part = task
        return new_screen().pairs(
            holders.offsets,
            holders.codes,
            span.start,
            span.stop,
            part,
            n_parts,
            half.shift,
            least_z,
            min_odds,
        )

    parts = job.map(pairs, tasks, cost=3 * steps.sum())
    found = np.concatenate([np.empty(0, PAIR), *(part for part, _ in parts)])
    rules, p, count, expected = _passing_for_every_item(bases, found)
    allowed = limits.allows(as_sets(rules[:, :-1]), as_sets(rules[:, -1:]))
    n_rules = sum(n_pairs for _, n_pairs in parts) / (size - 1)
    return Screened(rules[allowed], p[allowed], count[allowed], expected[allowed], n_rules)


def _affordable_rows(half: Half, size: int, min_count: int) -> Counts:
    """Every row, or else each with a chance that evens out the work. Only basket sizes decide it."""
    budget = max(_LEAST_STEPS, _STEPS_PER_ENTRY * len(half.baskets.codes)) * math.factorial(size - 2)
    if np.sum(half.baskets.sizes.astype(np.float64) ** size) <= budget:
        return np.arange(len(half))
    is_frequent = (half.holders.sizes >= min_count)[half.baskets.codes]
    steps = np.diff(np.concatenate([[0], np.cumsum(is_frequent)])[half.baskets.offsets]) ** float(size)
    most = steps.max()
    while np.minimum(steps, most).sum() > budget:
        most /= 1.2
    return np.flatnonzero(np.random.default_rng(size).random(len(half)) * steps <= most)


def _extended(screen: Screen, bases: Codes, holders: Sets) -> tuple[Codes, Sets]:
    last = bases[:, -1].copy() if bases.shape[1] else np.full(len(bases), -1, np.int32)
    longer, rows = screen.extend(holders.offsets, holders.codes, last)
    return np.column_stack([bases[longer[:, 0]], longer[:, 1]]), Sets.of_sizes(longer[:, 2], rows)


def _passing_for_every_item(bases: Codes, found: Array) -> tuple[Codes, Floats, Floats, Floats]:
    """A rule is found once for each antecedent item that passed."""
    antecedents = np.sort(np.column_stack([bases[found["base"]], found["item"]]), axis=1)
    rules = np.column_stack([antecedents, found["consequent"]])
    if not bases.shape[1]:
        return rules, found["p"], found["count"].astype(np.float64), found["expected"]
    distinct, numbers = distinct_sets(as_sets(rules))
    p, count, expected = np.zeros(len(distinct)), np.zeros(len(distinct)), np.full(len(distinct), np.inf)
    np.maximum.at(p, numbers, found["p"])
    np.minimum.at(expected, numbers, found["expected"])
    count[numbers] = found["count"]
    whole = np.bincount(numbers, minlength=len(distinct)) == antecedents.shape[1]
    return distinct.codes.reshape(-1, rules.shape[1])[whole], p[whole], count[whole], expected[whole]
