"""Recommendations from rules, and how often they are right."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import is_frame
from rulewood._kernels.baskets import Recommender
from rulewood._results.notation import exact_text, plain
from rulewood._results.patterns import numbered_rows
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, item_array

_OFFERS_PER_TASK = 1 << 20
_BASKETS_PER_TASK = 1 << 12
_NANOSECONDS_PER_ENTRY = 100
_BYTES_PER_ROW = 160  # besides the added columns

# Kept beside the tables, so that neither a pickle nor a selection of rows carries an index along. It has
# no lock, which a fork could inherit held: threads that race to build an index build equal ones.
_INDEXES: "WeakKeyDictionary[Rules, dict[str, Offers]]" = WeakKeyDictionary()


class Offers(NamedTuple):
    """Best first: offer i is of the item `items[i]`, by the rule at `rows[i]`.

    A group is one more item, coded after the vocabulary's, which its rules ask for and its baskets hold.
    """

    rows: Counts
    items: Codes
    n_offered: int  # distinct items
    recommender: Recommender
    groups: dict[str, pa.Array]  # each group's value in each group column; empty without groups
    absent: Codes  # the items such as `!milk` that antecedents hold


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

    An absent item such as `!milk` holds in every basket without milk, and is never recommended. Of a table
    with `group_by`, a transaction gets only the rules of its own group.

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
    rules = _as_meant_in(basket, rules)
    offers = _offers_of(rules, rank_by)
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
            _check_one_group(offers, "a list of items is in no group. Give transactions that keep it")
            meant = _meanings(vocabulary, offers, encode_items(item_array(basket))[0]).codes
            meant = np.append(meant, np.int32(len(vocabulary))) if offers.groups else meant
            whole = np.array([0, 1]), np.zeros(1, np.int32), Sets(np.array([0, len(meant)]), meant)
            best, columns = Sets(*offers.recommender.best_offers(*whole, k, job.stop)), {}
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
    were not mined on: on the same ones the hit rate is too good. Absent items and the ancestors from
    `roll_up` follow the rest of the basket, and are no trials. After `with_next` only later items are hidden.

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
    rules = _as_meant_in(db, rules)
    offers, db = _offers_of(rules, rank_by), check_local(db, "evaluate_recommendations")
    bought, later = _bought(db._vocabulary), db._vocabulary.catalogue.later
    tried = bought if later is None else bought & later
    by_count = np.argsort(np.argsort(-db._item_counts * tried, kind="stable"))
    meanings, groups = _meanings_in(db, rules, offers)
    # Groups, whose codes follow those of the items, are neither hidden nor popular.
    padding = np.full(len(meanings) - len(bought), -1)
    wanted, ranks = (
        np.append(np.where(tried, codes, -1), padding).astype(np.int32)
        for codes in (rules._patterns.vocabulary.codes_of(db._vocabulary), by_count)
    )

    with Job("evaluating", n_jobs, progress) as job:

        def tally(baskets: Sets) -> tuple[int, int, int]:
            baskets = baskets.take(np.flatnonzero(baskets.sizes > 1 + (groups is not None)))
            hidden = baskets.recoded(ranks).tidied()
            # The commoner items of the rest of the basket are passed over.
            places = hidden.codes - (np.arange(len(hidden.codes)) - hidden.offsets[hidden.owners()])
            given = baskets.offsets, baskets.codes, meanings, wanted
            hits = offers.recommender.hits(*given, min(k, offers.n_offered), job.stop)
            return len(places), hits, int(np.count_nonzero(places < k))

        tallies = job.stream(tally, _in_tasks(db, bought, groups, _BASKETS_PER_TASK), cost=10 * _cost(db))
        trials, hits, popular = map(sum, zip((0, 0, 0), *tallies, strict=True))
    rates = (hits / trials, popular / trials) if trials else (np.nan, np.nan)
    return {"trials": trials, "hit_rate": rates[0], "popularity_hit_rate": rates[1]}


def _as_meant_in(db: object, rules: Rules) -> Rules:
    """A CSV file does not say whether `!sale` is an absence or a name. Transactions that sold it do."""
    if not isinstance(rules, Rules):
        raise InputError(
            f"rules must be Rules, not {type(rules).__name__}. Use read_rules for a written table."
        )
    patterns, known = rules._patterns, rules._patterns.vocabulary
    if known.catalogue.absent is None or not (isinstance(db, Countable) and patterns.origin.came_with_counts):
        return rules
    is_sold = np.append(_bought(db._vocabulary), False)[db._vocabulary.codes_of(known)]
    if not (known.catalogue.absent & is_sold).any():
        return rules
    catalogue = replace(known.catalogue, absent=known.catalogue.absent & ~is_sold)
    return rules._with(replace(patterns, vocabulary=Vocabulary(known.labels, catalogue)))


def _best_offers(rules: Rules, offers: Offers, db: Transactions, k: int, job: Job) -> Sets:
    meanings, groups = _meanings_in(db, rules, offers)

    def best(baskets: Sets) -> Sets:
        return Sets(*offers.recommender.best_offers(baskets.offsets, baskets.codes, meanings, k, job.stop))

    added_bytes = sum(column.nbytes for column in rules._patterns.added.values())
    row_bytes = _BYTES_PER_ROW + added_bytes / max(len(rules), 1)
    known = meanings.sizes[: len(db._vocabulary)] > 0
    tasks = _in_tasks(db, known, groups, max(1, min(_BASKETS_PER_TASK, _OFFERS_PER_TASK // max(k, 1))))
    parts, n_rows, next_check = [], 0, 0
    for part in job.stream(best, tasks, cost=_cost(db)):
        parts.append(part)
        n_rows += len(part.codes)
        if n_rows > next_check:
            advice = f"Lower {option('k')}, or recommend to some of the transactions at a time."
            require_memory(n_rows * row_bytes, job.threads, f"{n_rows:,} recommendations or more", advice)
            next_check = n_rows * 9 // 8
    return Sets.joined(parts)


def _bought(items: Vocabulary) -> Bools:
    """The items that a basket was not given by `with_absent`, or by `roll_up` above its own."""
    catalogue = items.catalogue
    bought = np.ones(len(items), bool) if catalogue.absent is None else ~catalogue.absent
    if catalogue.ancestors is not None:
        bought[catalogue.ancestors.codes] = False
    return bought


def _meanings(known: Vocabulary, offers: Offers, items: Vocabulary) -> Sets:
    """For each of `items`, those of the rules that it decides: itself, its ancestors, and their absence."""
    codes, catalogue = known.codes_of(items), items.catalogue
    if not len(offers.absent) and catalogue.ancestors is None:
        return Sets.singletons(codes).tidied()
    codes = np.where(np.isin(codes, offers.absent), np.int32(-1), codes)
    present = pc.utf8_slice_codeunits(known.texts.take(offers.absent), len("!"))
    denied = np.append(offers.absent, np.int32(-1))[
        np.asarray(pc.index_in(items.texts, present).fill_null(-1))
    ]
    implied = Sets.singletons(np.arange(len(items)))
    if catalogue.ancestors is not None:
        implied = implied.union(catalogue.ancestors)
    return implied.recoded(codes).tidied().union(implied.recoded(denied).tidied())


def _meanings_in(db: Transactions, rules: Rules, offers: Offers) -> tuple[Sets, Codes | None]:
    """The meanings of the items and then of the groups; and the code of each transaction's group."""
    known, items = rules._patterns.vocabulary, db._vocabulary
    meanings = _meanings(known, offers, items)
    if len(rules) and len(items) and not len(meanings.codes) and known.codes_of(items).max() < 0:
        ours, theirs = (each.labels[0].as_py() for each in (known, items))
        warn(
            f"the rules and the transactions share no item: they have items such as {ours!r} and {theirs!r}."
        )
    if not offers.groups:
        return meanings, None
    n_groups = len(next(iter(offers.groups.values())))
    of_groups = Sets.singletons(np.append(len(known) + np.arange(n_groups), -1)).tidied()
    groups = np.minimum(_groups_of(db, offers), n_groups)  # the last has no rules
    return Sets.joined([meanings, of_groups]), (len(items) + groups).astype(np.int32)


def _groups_of(db: Transactions, offers: Offers) -> Counts:
    """Each transaction's position among the groups, or a number past them."""
    kept, columns = db.attributes, []
    for name, values in offers.groups.items():
        name = name if name in kept.column_names else name.removesuffix("_group")
        if name not in kept.column_names:
            _check_one_group(
                offers, f"the transactions do not keep it. Read them with {option('keep', [name])}"
            )
            return np.zeros(len(db), np.int64)
        cells = plain(kept[name])
        with suppress(pa.ArrowException):
            cells = cells.cast(values.type)
        if cells.type != values.type:
            cells, values = exact_text(cells), exact_text(values)
        columns.append(pa.concat_arrays([values, cells]))
    return numbered_rows(columns)[len(values) :]


def _check_one_group(offers: Offers, fault: str) -> None:
    if any(len(values) > 1 for values in offers.groups.values()):
        raise InputError(
            f"these rules were counted for each {' and '.join(offers.groups)}, but {fault}; "
            "or select the rules of one group."
        )


def _in_tasks(db: Transactions, wanted: Bools, groups: Codes | None, size: int) -> Iterator[Sets]:
    """The baskets, with only the `wanted` items, and with their groups."""
    codes, first = np.where(wanted, np.arange(len(wanted)), -1).astype(np.int32), 0
    for block in db._index.blocks:
        baskets = block.baskets(codes)
        if groups is not None:
            baskets = baskets.union(Sets.singletons(groups[first : first + len(baskets)]))
        first += len(baskets)
        yield from (baskets.slice(start, start + size) for start in range(0, len(baskets), size))


def _cost(db: Transactions) -> int:
    return _NANOSECONDS_PER_ENTRY * (len(db) + int(db._item_counts.sum()))


def _offers_of(rules: Rules, rank_by: str) -> Offers:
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
    n_items, is_absent = len(rules._patterns.vocabulary), rules._patterns.vocabulary.catalogue.absent
    is_absent = np.zeros(n_items, bool) if is_absent is None else is_absent
    absent = np.unique(antecedents.codes[is_absent[antecedents.codes]])
    if groups := {name: plain(rules._patterns.added[name]) for name in _group_columns(rules)}:
        group_of_rule = numbered_rows(groups.values())
        firsts = np.unique(group_of_rule, return_index=True)[1]
        groups = {name: cells.take(firsts) for name, cells in groups.items()}
        antecedents = antecedents.union(Sets.singletons(n_items + group_of_rule))
        n_items += len(firsts)
    children, last_items, node_of_rule = _trie(antecedents, n_items)
    rows, items = consequents.owners(), consequents.codes
    usable = ~np.isnan(scores)[rows] & ~is_absent[items]
    rows, items = rows[usable], items[usable]
    ties = (node_of_rule, antecedents.sizes + consequents.sizes, -rules["count"])
    order = np.lexsort([items, *(key[rows] for key in (*ties, -scores.astype(np.float64)))])
    rows, items = rows[order], items[order]
    nodes = node_of_rule[rows]
    of_node = Sets.of_sizes(np.bincount(nodes, minlength=len(last_items)), np.argsort(nodes, kind="stable"))
    recommender = Recommender(children, last_items, of_node.offsets, of_node.codes, items, absent, n_items)
    return Offers(rows, items, int(np.count_nonzero(np.bincount(items))), recommender, groups, absent)


def _group_columns(rules: Rules) -> list[str]:
    """A CSV file or a frame does not say which they are, but its counts do."""
    patterns, origin = rules._patterns, rules._patterns.origin
    if not len(rules):
        return []
    if origin.group_columns or origin.counted_on or not origin.came_with_counts:
        return list(origin.group_columns)
    own = {
        name: plain(cells)
        for name, cells in patterns.added.items()
        if name not in patterns.computed
        and not (pa.types.is_nested(cells.type) or pa.types.is_floating(cells.type))
    }
    if not own:
        return []

    def kinds(*columns: pa.Array) -> int:
        return int(numbered_rows(columns).max()) + 1

    rule, n = pa.array(patterns.numbered()), pa.array(rules["n"])
    if kinds(rule, *map(pa.array, rules._four_counts())) > kinds(rule):  # a rule was counted several times
        return [name for name, cells in own.items() if kinds(rule, cells) > kinds(rule)]
    return [
        name for name, cells in own.items() if 1 < kinds(n) == kinds(cells) == kinds(cells, n) < len(rules)
    ]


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
