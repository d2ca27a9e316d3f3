"""Recommendations from rules, and how often they are right."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from rulewood._assessment.offers import Offers, offers_of
from rulewood._io import is_frame
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local
from rulewood._transactions.vocabulary import Item

_OFFERS_PER_TASK = 1 << 20
_BASKETS_PER_TASK = 1 << 12
_NANOSECONDS_PER_ENTRY = 100
_BYTES_PER_ROW = 160  # besides the added columns


def recommend(
    rules: Rules,
    basket: Item | Iterable[Item] | Transactions,
    *,
    k: int = 5,
    rank_by: str = "confidence",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Find the best matching rule for each of `k` items that a basket lacks.

    A rule matches if the basket holds its whole antecedent; items that no rule knows are ignored. The first
    call on a table indexes it, so keep the table between requests.

    Parameters
    ----------
    rules : Rules
        Counted rules, as mining, `assess` or `read_rules` gives them.
    basket : item, list of items or Transactions
        One basket, or a basket for each transaction.
    k : int
        The most items to recommend to a basket.
    rank_by : str
        A measure or a numeric column. Higher is better, and a rule whose value is NaN is not used. Ties go
        to the higher count, then to fewer items.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Rules
        Best first, with the column `recommended_item`; a rule with several consequent items can appear once
        for each. For transactions, the rows of each in turn, with `transaction` (its id) and `rank` (from 1).

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea", "oat"]])
    >>> rules = rw.mine_rules(db, min_count=1)
    >>> rw.recommend(rules, ["tea"])["recommended_item"].tolist()
    ['jam', 'oat']
    >>> rw.recommend(rules, db)["recommended_item"].tolist()
    ['oat', 'oat', 'jam']
    """
    k = check_integer("k", k, least=1)
    offers = offers_of(rules, rank_by)
    k, vocabulary = min(k, offers.n_offered), rules._patterns.vocabulary
    with Job("recommending", n_jobs, progress) as job:
        if isinstance(basket, Countable):
            db = check_local(basket, "recommend")
            best = _best_offers(rules, offers, db, k, job)
            owners = best.owners()
            columns = {
                "transaction": db._ids_at(owners),
                "rank": np.arange(len(owners)) - best.offsets[owners] + 1,
            }
        elif not isinstance(basket, list | Mapping) and is_frame(basket):
            raise InputError("a basket is a list of items. Read a frame with from_log or from_baskets first.")
        else:
            codes = vocabulary.find(basket, warn_unknown=False)
            codes = codes[codes >= 0]
            best, columns = (
                Sets(*offers.recommender.best_offers(np.array([0, len(codes)]), codes, k, job.stop)),
                {},
            )
    items: pa.Array = vocabulary.labels.take(offers.items[best.codes])
    table = rules._take(offers.rows[best.codes])._with_origin(sorted_by=None)
    return table._with_columns({"recommended_item": items, **columns})


def evaluate_recommendations(
    rules: Rules,
    db: Transactions,
    *,
    k: int = 5,
    rank_by: str = "confidence",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> dict[str, float]:
    """Measure how often `recommend` finds an item that was hidden from its basket.

    Each item of each transaction of two or more items is hidden in turn. Use transactions that the rules
    were not mined on: on the same ones the hit rate is too good.

    Parameters
    ----------
    rules : Rules
        As for `recommend`.
    db : Transactions
        The baskets to try.
    k : int
        The number of items recommended in each trial.
    rank_by : str
        As for `recommend`.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    dict
        `trials`; `hit_rate`, the share in which the hidden item is recommended; and `popularity_hit_rate`,
        the same for the `k` commonest items of `db` outside the rest of the basket.
        With no trial, both are NaN.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["oat", "nut"], ["tea"]])
    >>> rw.evaluate_recommendations(rw.mine_rules(db, min_count=1), db, k=1)
    {'trials': 6, 'hit_rate': 1.0, 'popularity_hit_rate': 0.6666666666666666}
    """
    k = check_integer("k", k, least=1)
    offers, db = offers_of(rules, rank_by), check_local(db, "evaluate_recommendations")
    by_popularity = np.argsort(-db._item_counts, kind="stable")
    ranks = np.argsort(by_popularity).astype(np.int32)
    codes_in_rules = _codes_in_rules(rules, db)[by_popularity]

    with Job("evaluating", n_jobs, progress) as job:

        def tally(baskets: Sets) -> tuple[int, int, int]:
            baskets = baskets.take(np.flatnonzero(baskets.sizes > 1)).tidied()
            # The commoner items of the rest of the basket are passed over.
            places = baskets.codes - (np.arange(len(baskets.codes)) - baskets.offsets[baskets.owners()])
            known = baskets.recoded(codes_in_rules).tidied()
            hits = offers.recommender.hits(known.offsets, known.codes, min(k, offers.n_offered), job.stop)
            return len(places), hits, int(np.count_nonzero(places < k))

        tallies = job.stream(tally, _in_tasks(db, ranks, _BASKETS_PER_TASK), cost=10 * _cost(db))
        trials, hits, popular = map(sum, zip((0, 0, 0), *tallies, strict=True))
    rates = (hits / trials, popular / trials) if trials else (np.nan, np.nan)
    return {"trials": trials, "hit_rate": rates[0], "popularity_hit_rate": rates[1]}


def _best_offers(rules: Rules, offers: Offers, db: Transactions, k: int, job: Job) -> Sets:
    def best(baskets: Sets) -> Sets:
        return Sets(*offers.recommender.best_offers(baskets.offsets, baskets.codes, k, job.stop))

    row_bytes = _BYTES_PER_ROW + sum(column.nbytes for column in rules._patterns.added.values()) / max(
        len(rules), 1
    )
    tasks = _in_tasks(
        db, _codes_in_rules(rules, db), max(1, min(_BASKETS_PER_TASK, _OFFERS_PER_TASK // max(k, 1)))
    )
    parts, n_rows, next_check = [], 0, 0
    for part in job.stream(best, tasks, cost=_cost(db)):
        parts.append(part)
        n_rows += len(part.codes)
        if n_rows > next_check:
            advice = f"Lower {option('k')}, or recommend to some of the transactions at a time."
            require_memory(n_rows * row_bytes, job.threads, f"{n_rows:,} recommendations or more", advice)
            next_check = n_rows * 9 // 8
    return Sets.joined(parts)


def _codes_in_rules(rules: Rules, db: Transactions) -> Codes:
    codes = rules._patterns.vocabulary.codes_of(db._vocabulary)
    if len(rules) and len(codes) and codes.max() < 0:
        ours, theirs = (each.labels[0].as_py() for each in (rules._patterns.vocabulary, db._vocabulary))
        warn(
            f"the rules and the transactions share no item: they have items such as {ours!r} and {theirs!r}."
        )
    return codes


def _in_tasks(db: Transactions, new_codes: Codes, size: int) -> Iterable[Sets]:
    for block in db._index.blocks:
        baskets = block.baskets(new_codes)
        yield from (baskets.slice(start, start + size) for start in range(0, len(baskets), size))


def _cost(db: Transactions) -> int:
    return _NANOSECONDS_PER_ENTRY * (len(db) + int(db._item_counts.sum()))
