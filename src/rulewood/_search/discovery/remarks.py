"""What `discover` tells the reader besides the rules: what it left out, and why nothing passed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulewood._assessment.strata import BASKET_SIZE, Adjustment
from rulewood._runtime.errors import option
from rulewood._runtime.job import Job
from rulewood._search.discovery.screen import LEAST_COUNT
from rulewood._search.discovery.selection import Shortlist
from rulewood._search.queries import ItemLimits
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets

_CAUSES_NAMED = 6


def remark_on(selection: Shortlist, settings: Mapping[str, Any], why_none: str) -> str | None:
    sentences = [f"No rule passed: {why_none}"] if why_none else []
    if columns := list(settings["context"]):
        if len(columns) > _CAUSES_NAMED + 1:
            columns[_CAUSES_NAMED:] = [f"{len(columns) - _CAUSES_NAMED:,} other columns"]
        sentences.append(f"Checked against {_listed(columns)}.")
    if left_out := list(settings["left_out"].items()):
        causes = [f"{n:,} by {cause}" for cause, n in left_out[:_CAUSES_NAMED]]
        if others := left_out[_CAUSES_NAMED:]:
            causes.append(f"{sum(n for _, n in others):,} by {len(others):,} other causes")
        n_rules = len(selection.left_out)
        sentences.append(
            f"Left out {n_rules:,} {'rule' if n_rules == 1 else 'rules'} that something else explains: "
            f"{_listed(causes)}. {option('explained', 'keep')} lists {'it' if n_rules == 1 else 'them'}."
        )
    if not selection.is_complete:
        sentences.append(f"Only the {selection.n_tested:,} most promising itemsets were tested.")
    return " ".join(sentences) or None


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def too_little(db: Countable, limits: ItemLimits, customer: str | None, job: Job) -> str:
    """Why there is no use in searching, if so."""
    for side, allowed in (("antecedent", limits.in_antecedent), ("consequent", limits.in_consequent)):
        if not (allowed & (db._item_counts >= LEAST_COUNT)).any():
            return (
                f"no item that may be in the {side} occurs in {LEAST_COUNT} or more of the {len(db):,} "
                "transactions, which is too few to test."
            )
    if customer is None:
        return ""
    (n,) = db._count_distinct(Sets.of_sizes(np.zeros(1, np.int64), np.empty(0)), customer, job)
    return f"a rule must hold across many customers, and {customer!r} has only {n}." if 0 < n <= 3 else ""


def why_none_passed(db: Countable, adjustment: Adjustment, min_lift: float, job: Job) -> str:
    strata = adjustment.grouping(db, job)
    if (sizes := strata.basket_sizes) is not None and np.ptp(sizes) == 0:
        unadjusted = option("adjust", None)
        return f"every basket has size {sizes[0]:,}, so size cannot be adjusted for. Use {unadjusted}."
    if adjustment.columns and 2 * len(strata) > len(db):
        return (
            f"{option('adjust')} puts {len(db):,} transactions in {len(strata):,} strata, which leaves "
            "few to compare. Adjust for fewer or coarser columns."
        )
    causes = ["chance", *(name.replace(BASKET_SIZE, "basket size") for name in adjustment.names)]
    return (
        f"none with an adjusted lift of at least {min_lift:g} stood out. In these {len(db):,} "
        f"transactions, {_listed(causes)} may explain what occurs together. Weak rules need more data, or "
        "categories in place of products."
    )
