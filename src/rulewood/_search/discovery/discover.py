"""From transactions to a short list of rules that can be defended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import count_rules, whole_patterns
from rulewood._assessment.strata import BASKET_SIZE, Adjustment, check_adjust, with_adjusted
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer, check_number
from rulewood._search.discovery.context import Context
from rulewood._search.discovery.links import SizeStrata
from rulewood._search.discovery.screen import LEAST_COUNT
from rulewood._search.discovery.selection import MAX_SIZE, Found, Selector, Shortlist, value_above_chance
from rulewood._search.queries import ItemLimits, Items
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import find_kept
from rulewood._transactions.index import BLOCK_SIZE
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

Explained = Literal["drop", "keep"]
Ranking = Literal["leverage", "lift", "value"]

# Sizes that vary less than this share of what unrelated items would give are set by the form of the data.
_LEAST_SIZE_VARIANCE = 0.25

_CAUSES_NAMED = 6


def discover(
    db: Transactions,
    k: int = 50,
    *,
    explained: Explained = "drop",
    rank_by: Ranking = "leverage",
    max_per_item: int | None = None,
    customer: str | None = None,
    adjust: str | Sequence[str] | None = "auto",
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
    """Find the strongest rules that chance, basket size, the log's context and other items do not explain.

    Each antecedent item must make the consequent likelier among comparable transactions that hold the others,
    by a test that is corrected for every rule that could have been found. The rule must then survive the
    columns of `db.context`, such as store, week and customer, and the items linked to both its sides.
    The chance of returning any false rule is at most about `alpha`. A cause that is in no column can pass.

    Parameters
    ----------
    db : Transactions
        The transactions: in memory, a saved index of any size, or on a cluster.
    k : int
        The most rules to return.
    explained : {"drop", "keep"}
        Whether to leave out a rule that a column or another item explains, or list it with its cause.
    rank_by : {"leverage", "lift", "value"}
        The order: by count above chance, by adjusted lift, or by the items' value above chance.
    max_per_item : int, optional
        The most rules in which one item may stand.
    customer : str, optional
        A kept column that holds the customer, whose number is then given for each rule. Habits are ruled out
        without it, in any context column that has many small groups.
    adjust : str, list of str or None
        What transactions must agree in to be compared: basket_size, kept columns, or both. `"auto"` is basket
        size where that has a meaning. Records from `from_table` are never adjusted for size.
    alpha : float
        The chance of any false rule that is accepted.
    min_lift : float
        The least adjusted lift. It keeps out the faint associations that a huge log always has.
    max_size : int
        The most items in a rule, from 2 to 5. The consequent is one item.
    seed : int
        Changes nothing, since no step is random.
    antecedent_items, consequent_items : item or iterable of items, optional
        The only items that the side may hold. Consequents of records are by default their target's items.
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
        One rule per itemset, the best first. They have `expected_count`, `adjusted_lift` with its 95%
        interval, `adjusted_leverage` and `p_adjusted`; and as asked for, `explained_by`, `distinct_count` and
        `value_above_chance`. Printing them says which columns were used, and what was left out and why.

    Examples
    --------
    >>> import rulewood as rw
    >>> others = [["eggs", "soap"], ["eggs", "rice"], ["rice", "soap"]]
    >>> db = rw.from_baskets([["tea", "jam"], *others] * 50)
    >>> rules = rw.discover(db, consequent_items=["jam"])
    >>> rules["antecedent"].tolist(), rules["lift"].tolist()
    ([['tea']], [4.0])
    """
    held = check_countable(db)
    k = check_integer("k", k, least=1)
    check_integer("seed", seed, least=0)
    check_choice("explained", explained, get_args(Explained))
    if check_choice("rank_by", rank_by, get_args(Ranking)) == "value" and not held._has_values:
        raise InputError(f"{option('rank_by', 'value')} needs amounts. Read the log with {option('value')}.")
    if max_per_item is not None:
        max_per_item = check_integer("max_per_item", max_per_item, least=1)
    alpha, min_lift = check_number("alpha", alpha, most=1, strict=True), check_number("min_lift", min_lift)
    if (max_size := check_integer("max_size", max_size, least=2)) > MAX_SIZE:
        raise LimitError(f"discover finds rules of at most {MAX_SIZE} items. Lower {option('max_size')}.")
    if customer is not None and not isinstance(customer, str):
        raise InputError(f"{option('customer')} must be the name of one kept column, not {customer!r}.")
    customer = customer and find_kept(held._kept_names, customer)
    limits = ItemLimits.checked(
        held,
        antecedent_items=antecedent_items,
        consequent_items=consequent_items,
        across=across,
        within=within,
    )
    if consequent_items is None:
        limits = _aimed_at(held._vocabulary.catalogue.targets, limits, antecedent_items is not None)

    with Job("discovering", n_jobs, progress) as job:
        job.stage(0.1, 2 * len(held) / BLOCK_SIZE)
        adjustment, selection = _adjustment(held, adjust, job), Shortlist(Found.ranked([]))
        used: list[str] = []
        if not (why_none := too_little(held, limits, customer, job)):
            searched = _with_sizes(held, job) if isinstance(adjust, str) and adjust == "auto" else held
            strata = SizeStrata(searched, Adjustment((), adjustment.counted), job)
            context = Context(strata, customer, [*adjustment.columns, BASKET_SIZE])
            selector = Selector(strata, adjustment, context, limits, alpha, min_lift, max_size, rank_by)
            selection = selector.best(k, explained == "keep", max_per_item)
            used = [name for name in searched.context if name in context.causes]
            if not (len(selection.rules.items) or selection.left_out):
                why_none = why_none_passed(held, adjustment, min_lift, job)
        origin = Origin(mined_on=held._fingerprint, search=limits.search_space(max_size, 1))
        table = count_rules(held, Patterns(held._vocabulary, selection.rules.sides, origin=origin), job)
        table = with_adjusted(held, table, adjustment, job, level=0.95)
        columns: dict[str, Any] = {"p_adjusted": selection.rules.p_adjusted}
        if rank_by == "value":
            columns["value_above_chance"] = value_above_chance(table["items_value"], table["adjusted_lift"])
        if customer is not None:
            columns["distinct_count"] = held._count_distinct(whole_patterns(table._patterns), customer, job)
        if explained == "keep":
            columns["explained_by"] = pa.array(selection.explained_by, pa.string())
    settings: dict[str, Any] = {
        "k": k,
        "explained": explained,
        "rank_by": rank_by,
        "max_per_item": max_per_item,
        "customer": customer,
        "adjust": adjustment.names or None,
        "test_adjust": adjustment.names or None,
        "alpha": alpha,
        "min_lift": min_lift,
        "max_size": max_size,
        "across": across,
        "within": within,
        "context": used,
        "left_out": dict(Counter(selection.left_out).most_common()),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    remark = remark_on(selection, settings, why_none)
    return table._with_computed(held, columns)._with_origin(settings=settings, remark=remark)


def _aimed_at(targets: Bools | None, limits: ItemLimits, has_antecedents: bool) -> ItemLimits:
    """With a target's items as the consequents, unless one was asked for as an antecedent."""
    if targets is None or not targets.any() or (has_antecedents and (limits.in_antecedent & targets).any()):
        return limits
    return replace(
        limits, in_antecedent=limits.in_antecedent & ~targets, in_consequent=limits.in_consequent & targets
    )


def _with_sizes(db: Countable, job: Job) -> Countable:
    """Added items rule out strata of size, but the number of items bought can still serve as a column."""
    catalogue = db._vocabulary.catalogue
    if not isinstance(db, Transactions) or catalogue.targets is not None or BASKET_SIZE in db.context:
        return db
    if catalogue.ancestors is None and catalogue.absent is None:
        return db
    bought = np.ones(len(db._vocabulary), bool) if catalogue.absent is None else ~catalogue.absent
    if catalogue.ancestors is not None:
        bought[catalogue.ancestors.codes] = False
    sizes = db._index.each_block(lambda block, _: block.basket_sizes(bought), job)
    return db.with_columns(basket_size=np.concatenate(list(sizes)))


def _adjustment(db: Countable, adjust: object, job: Job) -> Adjustment:
    catalogue = db._vocabulary.catalogue
    is_auto, is_records = isinstance(adjust, str) and adjust == "auto", catalogue.targets is not None
    if is_records and (is_auto or adjust == BASKET_SIZE):
        return Adjustment()
    if is_records and isinstance(adjust, list | tuple):
        adjust = [name for name in adjust if name != BASKET_SIZE]
    if not is_auto:
        return check_adjust(db, adjust) or Adjustment()
    if catalogue.ancestors is not None or catalogue.absent is not None or not len(db):
        return Adjustment()
    by_size = Adjustment((), catalogue.counted_in_size(len(db._vocabulary)))
    strata = SizeStrata(db, by_size, job)
    rates = db._item_counts[by_size.counted] / len(db)
    variance = np.average((strata.sizes - rates.sum()) ** 2, weights=strata.grouping.n)
    return by_size if variance > _LEAST_SIZE_VARIANCE * (rates * (1 - rates)).sum() else Adjustment()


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
