"""From transactions to a short list of rules that can be defended."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulewood._assessment.assess import count_rules, whole_patterns, with_values
from rulewood._assessment.corrections import NumberOfTests, corrected
from rulewood._assessment.strata import Adjustment, check_adjust, with_adjusted
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Floats
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer, check_number
from rulewood._search.discovery.candidates import CandidateSearch
from rulewood._search.discovery.halves import MAX_SIZE, Half, as_sets, check_fits, customers_of, split
from rulewood._search.discovery.remarks import remark_on
from rulewood._search.queries import ItemLimits, Items
from rulewood._transactions.sets import Sets, distinct_sets
from rulewood._transactions.transactions import Transactions, check_local

# Any `k` up to half of this tests the same candidates, and so gives the start of the same list.
_FEWEST_ITEMSETS = 100
# Most runners-up are false, so they must be confirmed more clearly.
_RUNNER_UP_FACTOR = 3


def discover(
    db: Transactions,
    k: int = 50,
    *,
    customer: str | None = None,
    adjust: str | Sequence[str] | None = "basket_size",
    alpha: float = 0.05,
    min_lift: float = 1.1,
    max_size: int = 3,
    seed: int = 0,
    antecedent_items: Items = None,
    consequent_items: Items = None,
    across: str | None = None,
    within: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Find the strongest rules that chance, basket size and simpler rules do not explain.

    Rules are searched for on one random half of the data and tested on the other, and the other way round.
    A rule is false if, within the strata of `adjust`, some antecedent item does not make the consequent
    likelier among the transactions that hold the others. The chance of returning any false rule is at most
    about `alpha`. An association is not a cause: one that `adjust` leaves out, such as the store, can pass.

    Parameters
    ----------
    db : Transactions
        The transactions, on this machine.
    k : int
        The most rules to return.
    customer : str, optional
        A kept column whose transactions are not independent of each other. Without it, the habits of a few
        regulars can pass. A transaction with no value is a customer of its own.
    adjust : str, list of str or None
        `"basket_size"`, kept columns, or both. Transactions are compared only with those that agree in these.
    alpha : float
        The chance of any false rule that is accepted.
    min_lift : float
        The least adjusted lift. It keeps out the faint associations that a huge log always has.
    max_size : int
        The most items in a rule, from 2 to 5. The consequent is one item.
    seed : int
        Fixes the halves. Rules near the threshold come and go with it, so do not try one after another.
    antecedent_items, consequent_items : item or iterable of items, optional
        The only items that the side may hold.
    across : str, optional
        An item attribute in which the consequent must differ from every antecedent item.
    within : str, optional
        An item attribute that all the items of a rule must share.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        One rule per itemset, highest adjusted leverage first, counted on all of `db`. They have
        `expected_count`, `adjusted_lift`, `adjusted_leverage` and `p_adjusted`, and with `customer` also
        `distinct_count`. Printing an empty result says why nothing passed.

    Examples
    --------
    >>> import rulewood as rw
    >>> others = [["eggs", "soap"], ["eggs", "rice"], ["rice", "soap"]]
    >>> db = rw.from_baskets([["tea", "jam"], *others] * 50)
    >>> rules = rw.discover(db, adjust=None, consequent_items=["jam"])
    >>> rules["antecedent"].tolist(), rules["adjusted_lift"].tolist()
    ([['tea']], [4.0])
    """
    db = check_local(db, "discover")
    k, seed = check_integer("k", k, least=1), check_integer("seed", seed, least=0)
    alpha, min_lift = check_number("alpha", alpha, most=1, strict=True), check_number("min_lift", min_lift)
    max_size = check_integer("max_size", max_size, least=2)
    if max_size > MAX_SIZE:
        raise LimitError(f"discover finds rules of at most {MAX_SIZE} items. Lower {option('max_size')}.")
    if customer is not None and not isinstance(customer, str):
        raise InputError(f"{option('customer')} must be the name of one kept column, not {customer!r}.")
    adjustment = check_adjust(db, adjust) or Adjustment()
    limits = ItemLimits.checked(
        db, antecedent_items=antecedent_items, consequent_items=consequent_items, across=across, within=within
    )
    search = CandidateSearch(limits, min_lift, max_size, max(2 * k, _FEWEST_ITEMSETS))
    with Job("discovering", n_jobs, progress) as job:
        check_fits(db, job)
        customers = customers_of(db, customer)
        first, second = split(db, adjustment, customers, seed, job)
        sides, p = _joined([_confirmed(search, first, second, job), _confirmed(search, second, first, job)])
        passed = np.flatnonzero(p <= alpha)
        passed = passed[np.argsort(p[passed], kind="stable")]
        origin = Origin(mined_on=db._fingerprint, search=limits.search_space(max_size, 1))
        patterns = Patterns(db._vocabulary, sides, origin=origin).take(passed)
        table = with_adjusted(db, count_rules(db, patterns, job, values=False), adjustment, job)
        table = _best_of_each_itemset(table._with_computed(db, {"p_adjusted": p[passed]}), min_lift)[:k]
        if customer is not None:
            n_customers = db._count_distinct(whole_patterns(table._patterns), customer, job)
            table = table._with_computed(db, {"distinct_count": n_customers})
        table = with_values(db, table, job)
        grouping = adjustment.grouping(db, job)
    settings: dict[str, Any] = {
        **{"k": k, "customer": customer, "adjust": adjustment.names or None, "alpha": alpha},
        **{"min_lift": min_lift, "max_size": max_size, "seed": seed, "across": across, "within": within},
        **{"rank_by": "leverage", "test_adjust": adjustment.names or None},
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    remark = remark_on(db, len(table), p, grouping, int(customers.max(initial=-1)) + 1, limits, settings)
    return table._with_origin(settings=settings, remark=remark)


def _confirmed(
    search: CandidateSearch, searched: Half, held_out: Half, job: Job
) -> tuple[tuple[Sets, ...], Floats]:
    """The candidates of one half, with Holm's p-values from the other. Each direction has half of alpha."""
    parts = []
    for rules, is_strong in search.on(searched, job):
        p = held_out.p_values(rules, job) * np.where(is_strong, 1, _RUNNER_UP_FACTOR)
        parts.append(((as_sets(rules[:, :-1]), as_sets(rules[:, -1:])), p))
    sides, p = _joined(parts)
    with np.errstate(divide="ignore"):
        return sides, np.minimum(2 * corrected(p, np.log(p), "holm", NumberOfTests.of(len(p))), 1)


def _joined(parts: Sequence[tuple[tuple[Sets, ...], Floats]]) -> tuple[tuple[Sets, ...], Floats]:
    sides, p = zip(*parts, strict=True)
    return tuple(Sets.joined(side) for side in zip(*sides, strict=True)), np.concatenate(p)


def _best_of_each_itemset(table: Rules, min_lift: float) -> Rules:
    """Rows that tie keep their order, so a rule that both halves confirmed keeps its better p-value."""
    table = table[table["adjusted_lift"] >= min_lift].sort(["antecedent", "consequent"], descending=False)
    table = table.sort("adjusted_leverage")
    _, itemsets = distinct_sets(whole_patterns(table._patterns))
    return table[np.unique(itemsets, return_index=True)[1]]
