"""An index of a rule table: its antecedents as a trie, and the items that its rules offer, best first."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rulewood._kernels.rows.recommend import Recommender
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import InputError, option
from rulewood._transactions.sets import Sets

# Kept beside the tables, so that neither a pickle nor a selection of rows carries an index along. It has
# no lock, which a fork could inherit held: threads that race to build an index build equal ones.
_INDEXES: "WeakKeyDictionary[Rules, dict[str, Offers]]" = WeakKeyDictionary()


class Offers(NamedTuple):
    """Best first: offer i is of the item `items[i]`, by the rule at `rows[i]`."""

    rows: Counts
    items: Codes
    n_offered: int  # distinct items
    recommender: Recommender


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
