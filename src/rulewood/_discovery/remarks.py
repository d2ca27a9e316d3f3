"""What `discover` tells the reader besides the rules: above all, why nothing passed."""

from collections.abc import Mapping
from typing import Any

from rulewood._discovery.screening import LEAST_COUNT
from rulewood._mining.item_limits import ItemLimits
from rulewood._runtime.arrays import Floats
from rulewood._runtime.errors import by_interface, option
from rulewood._transactions.transactions import Transactions

# With m customers in a half, no count is more than sqrt(m) standard errors from what is expected.
_FEW_CUSTOMERS = 30


def remark_on(
    db: Transactions,
    n_found: int,
    p: Floats,
    n_customers: int,
    limits: ItemLimits,
    settings: Mapping[str, Any],
) -> str | None:
    """`p` has the adjusted p-value of every candidate."""
    if not n_found:
        return "No rule passed: " + _reason(db, p, n_customers, limits, settings)
    if db._vocabulary.catalogue.later is not None and "customer" not in settings:
        return (
            "One customer's transactions share their next items, so these p-values may be too small. "
            f"Name the customers' column in {option('customer')}."
        )
    return None


def _reason(
    db: Transactions, p: Floats, n_customers: int, limits: ItemLimits, settings: Mapping[str, Any]
) -> str:
    frequent = db._item_counts >= 2 * LEAST_COUNT
    for side, allowed in (("antecedent", limits.in_antecedent), ("consequent", limits.in_consequent)):
        if not (frequent & allowed).any():
            return (
                f"no item that may be in the {side} occurs in {2 * LEAST_COUNT} or more of the "
                f"{len(db):,} transactions, which is too few to test."
            )
    if n_customers < min(_FEW_CUSTOMERS, len(db)):
        return f"a rule must hold across many customers, and {settings['customer']!r} has only {n_customers}."
    lift = f"an adjusted lift of at least {settings['min_lift']:g}"
    if (p <= settings["alpha"]).any():
        return f"some were confirmed, but none has {lift} on all the data. Lower {option('min_lift')} to see them."
    causes = ["chance", *(name.replace("basket_size", "basket size") for name in settings.get("adjust", ()))]
    causes += ["customers' habits"] if "customer" in settings else []
    explained = " and ".join(filter(None, [", ".join(causes[:-1]), causes[-1]]))
    found = (
        f"{len(p):,} looked promising on one half of the data, but the other half confirmed none "
        f"(the best p_adjusted is {p.min():.2g}, and {option('alpha')} is {settings['alpha']:g})"
        if len(p)
        else f"none with {lift} stood out on either half of the data"
    )
    roll_up = by_interface("db.roll_up(...)", "--roll-up")
    return (
        f"{found}. So {explained} may explain what occurs together in these {len(db):,} transactions. "
        f"Weak rules need more data, or categories in place of products ({roll_up})."
    )
