"""Recommendations from rules, through an index of their antecedents."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Array, Bools, Counts
from rulewood._runtime.errors import InputError
from rulewood._runtime.validation import check_integer
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, encode_items, item_array

# Kept beside the tables, so that neither a pickle nor a selection of rows carries an index along. It has
# no lock, which a fork could inherit held: threads that race to build an index build equal ones.
_INDEXES: "WeakKeyDictionary[Rules, _Index]" = WeakKeyDictionary()


def recommend(
    rules: Rules, basket: Item | Iterable[Item], *, k: int = 5, rank_by: str = "confidence"
) -> Rules:
    """The best matching rule for each of `k` items that are not in `basket`, best first.

    A rule matches if the basket holds its whole antecedent; items that no rule knows are ignored. The
    added column `recommended_item` says which item a row stands for, so a rule with several consequent
    items can appear once for each. There are fewer than `k` rows if fewer items can be recommended.

    `rank_by` is a measure or a numeric column; higher is better, and a rule whose value is NaN is not
    used. Ties go to the higher count, then to fewer items. The first call on a table indexes it, and
    later calls look only at the rules that match, so keep the table between requests.
    """
    if not isinstance(rules, Rules):
        raise InputError(
            f"recommend needs Rules, not {type(rules).__name__}. Use read_rules for a written table."
        )
    if not isinstance(rank_by, str):
        raise InputError(f"rank_by must be the name of a measure or column, not {rank_by!r}.")
    k = check_integer("k", k, least=1)
    index = _INDEXES.get(rules) or _INDEXES.setdefault(rules, _Index(rules))
    if rank_by not in index.rankings:
        index.rankings[rank_by] = _Ranking.of(rules, rank_by, index.trie)
    ranking, held = index.rankings[rank_by], index.flags_for(basket)
    best = ranking.best_per_item(index.trie.nodes_within(held), held)[:k]
    items = rules._patterns.vocabulary.labels.take(ranking.items[best])
    return rules._take(ranking.rows[best])._with_columns({"recommended_item": items})


class _Trie(NamedTuple):
    """Antecedents as paths from node 0. Nodes are numbered by depth, then by the items of their path."""

    children: Sets  # each node's children
    last_items: Array  # the item that ends each node's path
    node_of_rule: Counts

    @classmethod
    def of(cls, antecedents: Sets, n_items: int) -> "_Trie":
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
        children = Sets.of_sizes(np.bincount(parents[1:], minlength=n_nodes), np.arange(1, n_nodes))
        return cls(children, last_items.astype(np.int32), node_of_rule)

    def nodes_within(self, held: Bools) -> Array:
        """The nodes whose whole path is held."""
        levels: list[Array] = [np.zeros(1, np.int32)]
        while len(levels[-1]):
            children = self.children.take(levels[-1]).codes
            levels.append(children[held[self.last_items[children]]])
        return np.concatenate(levels)


class _Ranking(NamedTuple):
    """Every offer of an item by a rule, best first: offer i is `items[i]`, by the rule at `rows[i]`."""

    rows: Counts
    items: Array
    offers_of_node: Sets

    @classmethod
    def of(cls, rules: Rules, rank_by: str, trie: _Trie) -> "_Ranking":
        scores = rules[rank_by]
        if scores.dtype.kind not in "fiu":
            raise InputError(
                f"rank_by must name a measure or a column of numbers, and {rank_by!r} is neither."
            )
        antecedents, consequents = rules._patterns.sides
        rows, items = consequents.owners(), consequents.codes
        usable = ~np.isnan(scores)[rows]
        rows, items = rows[usable], items[usable]
        ties = (trie.node_of_rule, antecedents.sizes + consequents.sizes, -rules["count"])
        order = np.lexsort([items, *(key[rows] for key in (*ties, -scores.astype(np.float64)))])
        rows, items = rows[order], items[order]
        nodes = trie.node_of_rule[rows]
        return cls(
            rows, items, Sets.of_sizes(np.bincount(nodes, minlength=len(trie.children)), np.argsort(nodes))
        )

    def best_per_item(self, nodes: Array, held: Bools) -> Counts:
        """The best offer at these nodes of each item that is not held, best first."""
        offers = self.offers_of_node.take(nodes).codes
        items = self.items[offers]
        # One sort of packed pairs puts each item's best offer first.
        pairs = np.sort(((items.astype(np.int64) << 32) | offers)[~held[items]])
        return np.sort(pairs[np.diff(pairs >> 32, prepend=-1) > 0] & 0xFFFFFFFF)


class _Index:
    def __init__(self, rules: Rules) -> None:
        texts = rules._patterns.vocabulary.texts.to_pylist()
        # Vocabulary.find would hash every label again on each call.
        self._codes = {text: code for code, text in enumerate(texts)}
        self.trie = _Trie.of(rules._side("antecedent"), len(texts))
        self.rankings: dict[str, _Ranking] = {}

    def flags_for(self, basket: Item | Iterable[Item]) -> Bools:
        wanted, _ = encode_items(item_array(basket))
        held = np.zeros(len(self._codes), bool)
        held[[self._codes[text] for text in wanted.texts.to_pylist() if text in self._codes]] = True
        return held
