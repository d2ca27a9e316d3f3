"""What `discover` tells the reader besides the rules: above all, why nothing passed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rulewood._runtime.arrays import Floats
from rulewood._runtime.errors import by_interface, option
from rulewood._search.discovery.screening import LEAST_COUNT
from rulewood._search.queries import ItemLimits
from rulewood._transactions.groups import Grouping
from rulewood._transactions.transactions import Transactions

# With m customers in a half, no count is more than sqrt(m) standard errors from what is expected.
_FEW_CUSTOMERS = 30


def remark_on(
    db: Transactions,
    n_found: int,
    p: Floats,
    strata: Grouping,
    n_customers: int,
    limits: ItemLimits,
    settings: Mapping[str, Any],
) -> str | None:
    """`p` has the adjusted p-value of every candidate."""
    if not n_found:
        reason = _too_little(db, n_customers, limits, settings) or _nothing_to_compare(strata)
        return "No rule passed: " + (reason or _no_evidence(db, p, settings))
    if db._vocabulary.catalogue.later is not None and "customer" not in settings:
        return (
            "One customer's transactions share their next items, so these p-values may be too small. "
            f"Name the customers' column in {option('customer')}."
        )
    return None


def _too_little(db: Transactions, n_customers: int, limits: ItemLimits, settings: Mapping[str, Any]) -> str:
    frequent = db._item_counts >= 2 * LEAST_COUNT
    for side, allowed in (("antecedent", limits.in_antecedent), ("consequent", limits.in_consequent)):
        if not (frequent & allowed).any():
            return (
                f"no item that may be in the {side} occurs in {2 * LEAST_COUNT} or more of the "
                f"{len(db):,} transactions, which is too few to test."
            )
    if n_customers < min(_FEW_CUSTOMERS, len(db)):
        return f"a rule must hold across many customers, and {settings['customer']!r} has only {n_customers}."
    return ""


def _nothing_to_compare(strata: Grouping) -> str:
    sizes = strata.basket_sizes
    if sizes is not None and np.ptp(sizes) == 0:
        unadjusted = by_interface("adjust=None", "--adjust none")
        return f"every basket has {sizes[0]:,} items, so their size cannot be adjusted for. Use {unadjusted}."
    if strata.keys and 2 * len(strata) > strata.n.sum():
        return (
            f"{option('adjust')} puts {strata.n.sum():,} transactions in {len(strata):,} strata, which "
            "leaves few to compare. Adjust for fewer or coarser columns."
        )
    return ""


def _no_evidence(db: Transactions, p: Floats, settings: Mapping[str, Any]) -> str:
    lift = f"an adjusted lift of at least {settings['min_lift']:g}"
    if (p <= settings["alpha"]).any():
        return f"some were confirmed, but none has {lift} on all the data. Lower {option('min_lift')}."
    if len(p):
        found = (
            f"{len(p):,} looked promising on one half of the data, but the other half confirmed none (the "
            f"best p_adjusted is {p.min():.2g}, and {option('alpha')} is {settings['alpha']:g})"
        )
    else:
        found = f"none with {lift} stood out on either half of the data"
    causes = ["chance", *(name.replace("basket_size", "basket size") for name in settings.get("adjust", ()))]
    causes += ["customers' habits"] if "customer" in settings else []
    explained = " and ".join(filter(None, [", ".join(causes[:-1]), causes[-1]]))
    return (
        f"{found}. In these {len(db):,} transactions, {explained} may explain what occurs together. "
        "Weak rules need more data, or categories in place of products."
    )
