"""Recommendations from rules, and how often they are right."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from rulewood._io import is_frame
from rulewood._kernels.baskets import Recommender
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Codes, Counts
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

# Kept beside the tables, so that neither a pickle nor a selection of rows carries an index along. It has
# no lock, which a fork could inherit held: threads that race to build an index build equal ones.
_INDEXES: "WeakKeyDictionary[Rules, dict[str, Offers]]" = WeakKeyDictionary()


class Offers(NamedTuple):
    """Best first: offer i is of the item `items[i]`, by the rule at `rows[i]`."""

    rows: Counts
    items: Codes
    n_offered: int  # distinct items
    recommender: Recommender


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


def offers_of(rules: Rules, rank_by: str) -> Offers:
    if not isinstance(rules, Rules):
        raise InputError(
            f"rules must be Rules, not {type(rules).__name__}. Use read_rules for a written table."
        )
    if not isinstance(rank_by, str):
        raise InputError(f"{option('rank_by')} must be the name of a measure or column, not {rank_by!r}.")
    by_measure = _INDEXES.setdefault(rules, {})
    if rank_by not in by_measure:
        by_measure[rank_by] = _ranked_offers(rules, rank_by)
    return by_measure[rank_by]


def _ranked_offers(rules: Rules, rank_by: str) -> Offers:
    scores = rules[rank_by]
    if scores.dtype.kind not in "fiu":
        raise InputError(
            f"{option('rank_by')} must name a measure or a column of numbers, and {rank_by!r} is neither."
        )
    antecedents, consequents = rules._patterns.sides
    n_items = len(rules._patterns.vocabulary)
    children, last_items, node_of_rule = _trie(antecedents, n_items)
    rows, items = consequents.owners(), consequents.codes
    usable = ~np.isnan(scores)[rows]
    rows, items = rows[usable], items[usable]
    ties = (node_of_rule, antecedents.sizes + consequents.sizes, -rules["count"])
    order = np.lexsort([items, *(key[rows] for key in (*ties, -scores.astype(np.float64)))])
    rows, items = rows[order], items[order]
    nodes = node_of_rule[rows]
    of_node = Sets.of_sizes(np.bincount(nodes, minlength=len(last_items)), np.argsort(nodes, kind="stable"))
    recommender = Recommender(children, last_items, of_node.offsets, of_node.codes, items, n_items)
    return Offers(rows, items, int(np.count_nonzero(np.bincount(items))), recommender)


def _trie(antecedents: Sets, n_items: int) -> tuple[Counts, Codes, Counts]:
    """Where each node's children start, the item that ends its path, and each rule's node.

    Nodes are numbered by depth, then by the items of their path.
    """
    node_of_rule, sizes = np.zeros(len(antecedents), np.int64), antecedents.sizes
    levels, n_nodes = [np.zeros(1, np.int64)], 1
    rows = np.flatnonzero(sizes)
    while len(rows):
        depth = len(levels)
        steps = node_of_rule[rows] * n_items + antecedents.codes[antecedents.offsets[rows] + depth - 1]
        distinct, which = np.unique(steps, return_inverse=True)
        node_of_rule[rows] = n_nodes + which
        levels.append(distinct)
        n_nodes += len(distinct)
        rows = rows[sizes[rows] > depth]
    parents, last_items = np.divmod(np.concatenate(levels), max(n_items, 1))
    children = 1 + np.searchsorted(parents[1:], np.arange(n_nodes + 1)).astype(np.int64)
    return children, last_items.astype(np.int32), node_of_rule
