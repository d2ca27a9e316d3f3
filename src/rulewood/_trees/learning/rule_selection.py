"""Simplifies a tree's paths into rules, puts the best in order, and drops those that the list can spare."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood._runtime.job import Job
from rulewood._trees.learning.row_sets import RowSets

# Rules are judged by their accuracy less this many standard errors.
_CAUTION = 2


class Rule(NamedTuple):
    conditions: tuple[int, ...]
    label: int


class Selection(NamedTuple):
    rules: list[Rule]
    default: int
    errors: float


def covering_order(candidates: Sequence[Rule], sets: RowSets, job: Job) -> list[Rule]:
    """Again and again, the rule that is surest on the rows that no earlier rule covers.

    A rule is simplified anew for those rows when its turn seems to have come.
    """
    # A condition that is not needed among all rows goes for good, or chance would keep it for the few.
    general = (
        Rule(sets.covers.simplify(each, sets.all, label, _CAUTION)[0], label) for each, label in candidates
    )
    candidates = list(dict.fromkeys(general))
    remaining = sets.all.copy()
    waiting = [(-1.0, at) for at in range(len(candidates))]
    chosen = []
    while waiting and not job.stop[0]:
        _, at = heapq.heappop(waiting)
        conditions, label = candidates[at]
        kept, accuracy = sets.covers.simplify(conditions, remaining, label, _CAUTION)
        if accuracy <= 0:
            continue
        if waiting and accuracy < -waiting[0][0]:
            heapq.heappush(waiting, (-accuracy, at))
        else:
            chosen.append(Rule(kept, label))
            remaining &= ~sets.meeting(kept)
    return chosen


def shortened(
    rules: list[Rule], default: int, sets: RowSets, price: float, most: int | None, job: Job
) -> Selection:
    """The list without the rules that save no more errors than `price`, and with at most `most`."""
    # Weak rules go first, since one may be weak only because another does the same work.
    for least in (0, price / 2, price, price):
        rules, savings = _thinned(rules, default, sets, least)
    while most is not None and len(rules) > most and not job.stop[0]:
        weakest = set(np.argsort(savings, kind="stable")[: (len(rules) - most) // 8 + 1].tolist())
        rules, savings = _thinned(
            [rule for at, rule in enumerate(rules) if at not in weakest], default, sets, 0
        )
    right = sets.of_class(default)
    for rule in reversed(rules):
        met = sets.meeting(rule.conditions)
        right = (right & ~met) | (met & sets.of_class(rule.label))
    return Selection(rules, default, float(sets.covers.class_weights(sets.all & ~right).sum()))


def _thinned(rules: list[Rule], default: int, sets: RowSets, least: float) -> tuple[list[Rule], list[float]]:
    """From the last rule up, drop each condition that saves no errors, and each rule that saves too few."""
    reaching = [sets.all]
    for rule in rules[:-1]:
        reaching.append(reaching[-1] & ~sets.meeting(rule.conditions))
    right = sets.of_class(default)  # the rows that the rules below get right
    kept, savings = [], []
    for (conditions, label), rows in zip(reversed(rules), reversed(reaching), strict=False):
        own = sets.of_class(label)
        # Only these rows' fate hangs on the rule: it mends those of its class, and spoils the others.
        at_stake = rows & (own ^ right)
        conditions, saving = sets.covers.widen(conditions, at_stake, label)
        if saving > least + 1e-9:
            met = sets.meeting(conditions)
            right = (right & ~met) | (met & own)
            kept.append(Rule(conditions, label))
            savings.append(saving)
    return kept[::-1], savings[::-1]
