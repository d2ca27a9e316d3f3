"""Whether an itemset's links survive the context columns and other items, and if not, what explains them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._search.discovery.context import Context
from rulewood._search.discovery.links import Edges, Links, SizeStrata, as_sets, signed_root_deviance
from rulewood._search.discovery.screen import PairGraph
from rulewood._transactions.sets import Sets, distinct_sets

UNEXPLAINED = -1

_CLEAR_Z, _NOTABLE_LIFT = 4.0, 1.04
# A true rule is stronger for some customers than for others, which disperses its count about this much.
_USUAL_DISPERSION = 1.5
# How many of an item's neighbours are searched, how many items of each sort are tried, and how many at once.
_NEIGHBOURS, _TRIED, _MOST_GIVEN = 24, 3, 3
# An item swells baskets if it is in this share of them, and brings this many more items than chance would.
_SWELLING_SUPPORT, _SWELLING_ITEMS = 0.02, 0.3
# A coarser column is named before a finer one of little more effect: the store before its customers.
_NEARLY_LARGEST = 0.8


class Levels(NamedTuple):
    """The z that a rule of one size needs among all that were searched, and among the screen's."""

    searched: float
    screened: float


class Bar(NamedTuple):
    """What a link must still show once a cause is allowed for."""

    z: Floats  # before
    selected_at: Floats
    screened: float

    def take(self, rows: Array) -> Self:
        return type(self)(self.z[rows], self.selected_at[rows], self.screened)

    def is_met(self, z: Floats) -> Bools:
        """Whether this z still passes the first test, or a milder one.

        The milder one corrects only for the screen's rules, and for the luck that a link needed to be among
        them. It needed none if its cause alone lifts it past the first test.
        """
        luck = np.maximum(self.selected_at - np.maximum(self.z - z, 0), 0)
        return np.asarray((z >= self.selected_at) | (z >= np.hypot(luck, self.screened)))


class Triangle(NamedTuple):
    """An edge and a suspect. Each side is judged given the third corner.

    A suspect may explain only the weakest side, and only if another is far stronger. So the items of a kit,
    whose sides are all alike, do not explain each other away.
    """

    edge: Links
    own: Floats  # the z of the edge
    strong: Floats  # that of the suspect's stronger side, without its sign
    weak: Floats  # that of its other side, positive if the two have one sign
    strong_end: Array  # the end of the edge at the stronger side

    @classmethod
    def of(cls, strata: SizeStrata, bases: Codes, items: Codes) -> Self:
        """A row of `items` has the edge's ends, the suspect, and any items that are given already."""
        links = strata.links(bases, items, [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)])
        own, *sides = ((links[at].normal_z() + links[at + 1].normal_z()) / 2 for at in (0, 2, 4))
        end = np.abs(sides).argmax(axis=0)
        strong, weak = np.choose(end, sides), np.choose(1 - end, sides)
        return cls(links[0], own, np.abs(strong), weak * np.sign(strong), end)

    def is_between(self, z: Floats) -> Bools:
        """`z` is what is left of the edge once the columns are allowed for too."""
        return (self.weak >= np.maximum(_CLEAR_Z, z)) & (self.strong >= np.maximum(2 * z, self.own))

    def is_twin(self, items: Codes) -> Bools:
        """Of twins that always come together, the first keeps its rules."""
        is_first = items[:, 2] < np.choose(self.strong_end, items[:, :2].T)
        is_weakest = np.where(np.isclose(self.weak, self.own), is_first, self.weak > self.own)
        return np.asarray(is_weakest & (self.strong >= np.maximum(_CLEAR_Z, 2 * self.own)))


@dataclass(frozen=True, eq=False)
class Explainer:
    strata: SizeStrata
    context: Context
    graph: PairGraph
    min_lift: float

    def causes(self, edges: Edges, is_tested: Bools, levels: Levels) -> tuple[Array, Floats]:
        """Each edge's cause, and the log of its lift. Causes number the items, and then `context.causes`.

        An edge between two antecedent items is not `is_tested`: it need only be plain that it exists.
        """
        links, z = edges.links, edges.links.z()
        bar = Bar(
            z, np.minimum(np.where(is_tested, levels.searched, levels.screened), 0.95 * z), levels.screened
        )
        effects, lifts = self.context.effects(edges)
        expected, lift = links.expected * effects.lift, links.lift
        dispersion = np.maximum(
            links.dispersion, effects.dispersion / (1 + effects.doubt) / _USUAL_DISPERSION
        )
        z_after = signed_root_deviance(links.observed, expected, effects.doubt) / np.sqrt(dispersion)
        is_left = bar.is_met(z_after) & (lift >= effects.lift * self._least(lift)) & ~effects.rests_on_few
        by_columns = ~is_left & ((effects.lift > 1) | (effects.doubt > 0) | effects.rests_on_few)

        column_effect = np.log(lifts.max(axis=0, initial=1))
        # Where none has any lift, it is the finest that leaves too much doubt.
        is_large = (np.log(lifts) >= _NEARLY_LARGEST * column_effect) & (column_effect > 0)
        column = np.vstack([is_large[:-1], np.ones(len(z), bool)]).argmax(axis=0)
        rows = np.flatnonzero(~by_columns | (effects.lift**2 < lift))
        inflation = (1 + effects.doubt) * dispersion / links.dispersion
        by_items, item, item_effect = np.zeros(len(z), bool), np.zeros(len(z), np.int64), np.zeros(len(z))
        by_items[rows], item[rows], item_effect[rows] = self._by_items(
            edges.take(rows), effects.lift[rows], inflation[rows], bar.take(rows)
        )
        is_item = by_items & (_NEARLY_LARGEST * item_effect >= column_effect)
        causes = np.where(is_item, item, len(self.strata.db._vocabulary) + column)
        is_explained = by_columns | by_items
        return np.where(is_explained, causes, UNEXPLAINED), np.where(
            is_explained, np.maximum(item_effect, column_effect), -1
        )

    def _least(self, ratio: Floats) -> Floats:
        """What must be left of a lift or an odds ratio: `min_lift`, or half of a faint one."""
        return np.minimum(self.min_lift, np.sqrt(ratio))

    def _by_items(
        self, edges: Edges, lift: Floats, inflation: Floats, bar: Bar
    ) -> tuple[Bools, Codes, Floats]:
        """Which edges fail given other items, the first of those, and the log of the odds that they take.

        `lift` is that of the columns. Each round adds the suspect that leaves least to those already given.
        """
        fails, effect = np.zeros(len(lift), bool), np.zeros(len(lift))
        given = np.full((len(lift), _MOST_GIVEN), -1, np.int32)
        rows, suspects = self._suspects(edges)
        shared = self._shared_with_columns(edges.pairs[rows], suspects, lift[rows] > _NOTABLE_LIFT)
        for depth in range(_MOST_GIVEN):
            before = edges.links.take(rows)
            items = np.column_stack([edges.pairs[rows], suspects, given[rows, :depth]])
            triangle = Triangle.of(self.strata, edges.bases[rows], items)
            taken = np.log(np.maximum(before.odds / np.maximum(triangle.edge.odds, 1), 1))
            rest = np.maximum(lift[rows] / np.exp(taken * shared), 1)
            z = triangle.edge.normal_z(rest) / np.sqrt(inflation[rows])
            valid = np.flatnonzero(triangle.is_between(z) | (triangle.is_twin(items) & (depth == 0)))
            valid = valid[np.argsort(z[valid], kind="stable")]
            best = valid[np.unique(rows[valid], return_index=True)[1]]

            # On the scale of the z before, where that is the larger.
            z *= np.maximum(1, before.z() / np.maximum(before.normal_z(), 1e-9))
            is_left = bar.take(rows).is_met(z) & (triangle.edge.odds >= rest * self._least(before.odds))
            fails[rows[best]], effect[rows[best]] = ~is_left[best], taken[best]
            given[rows[best], depth] = suspects[best]
            others = np.setdiff1d(valid[~fails[rows[valid]]], best)
            rows, suspects, shared = rows[others], suspects[others], shared[others]
        return fails, given[:, 0], effect

    def _suspects(self, edges: Edges) -> tuple[Array, Codes]:
        """Edges, each with an item that is among the best linked to both its ends, or that swells baskets."""
        near = np.sort(
            self._neighbours(edges.pairs.ravel()).reshape(len(edges.pairs), 2 * _NEIGHBOURS), axis=1
        )
        near[:, 1:][near[:, 1:] == near[:, :-1]] = -1
        near[self._belongs(near, edges)] = -1
        rows, places = np.nonzero(near >= 0)
        both = self.graph.of(self._strengths, edges.pairs[rows], near[rows, places, None], 0)
        strength = np.zeros(near.shape)
        strength[rows, places] = both.min(axis=1)
        best = np.argsort(-strength, axis=1, kind="stable")[:, :_TRIED]
        between = np.take_along_axis(np.where(strength > 0, near, -1), best, 1)
        swelling = np.tile(self._swelling, (len(near), 1))
        swelling[self._belongs(swelling, edges) | (swelling[:, :, None] == between[:, None]).any(axis=2)] = -1
        suspects = np.column_stack([between, swelling]).astype(np.int32)
        return np.nonzero(suspects >= 0)[0], suspects[suspects >= 0]

    def _shared_with_columns(self, pairs: Codes, suspects: Codes, asked: Bools) -> Floats:
        """How much of each suspect's links to its edge the columns make, which must not count twice."""
        ends = np.column_stack([np.repeat(suspects[asked], 2), pairs[asked].ravel()])
        distinct, places = distinct_sets(as_sets(ends))
        edges = Edges.of(distinct.codes.reshape(-1, 2), self.strata)
        shares = np.log(self.context.effects(edges)[0].lift) / np.log(np.maximum(edges.links.lift, 1.001))
        shares = np.where(edges.links.lift > 1, np.minimum(shares, 1), 0)
        shared = np.zeros(len(suspects))
        shared[asked] = shares[places].reshape(-1, 2).max(axis=1)
        return shared

    def _belongs(self, suspects: Codes, edges: Edges) -> Bools:
        """Whether each is in its edge's itemset, or is a category of one of those, or an item of one."""
        own = np.column_stack([edges.bases, edges.pairs])
        first, second = np.broadcast_arrays(suspects[:, :, None], own[:, None, :])
        related = first == second
        if (ancestors := self.strata.db._vocabulary.catalogue.ancestors) is not None:
            lines = (ancestors.owners() << 32) + ancestors.codes
            for lower, upper in ((first, second), (second, first)):
                related |= np.isin((lower.astype(np.int64) << 32) + upper, lines)
        return np.asarray(related.any(axis=2))

    @cached_property
    def _strengths(self) -> Floats:
        return signed_root_deviance(self.graph.pairs.observed, self.graph.pairs.expected)

    @cached_property
    def _adjacent(self) -> Sets:
        """Each item's neighbours, the strongest first."""
        pairs = self.graph.pairs.items[np.argsort(-self._strengths, kind="stable")]
        sizes = np.bincount(pairs.ravel(), minlength=len(self.strata.db._vocabulary))
        return Sets.of_sizes(sizes, pairs[:, ::-1].ravel()[np.argsort(pairs.ravel(), kind="stable")])

    def _neighbours(self, items: Codes) -> Codes:
        offsets = self._adjacent.offsets
        places = offsets[items, None] + np.arange(_NEIGHBOURS)
        return np.append(self._adjacent.codes, np.int32(-1))[
            np.where(places < offsets[items + 1, None], places, -1)
        ]

    @cached_property
    def _swelling(self) -> Codes:
        """A basket that is large through a kit has less of all else, so all else seems to go together."""
        counts, pairs = self.strata.db._item_counts, self.graph.pairs
        brought = np.bincount(pairs.items.ravel(), np.repeat(pairs.excess, 2), len(counts)).astype(np.float64)
        brought *= (counts >= _SWELLING_SUPPORT * len(self.strata.db)) & (brought >= _SWELLING_ITEMS * counts)
        brought *= self.strata.shifts(np.arange(len(counts)))
        chosen: list[int] = []
        while brought.any() and len(chosen) <= _TRIED:
            chosen.append(item := int(brought.argmax()))
            # Another kit comes before a second item of this one.
            own = pairs.items[(pairs.items == item).any(axis=1) & (pairs.excess > 0.25 * counts[item])]
            brought[own.ravel()] /= 10
            brought[item] = 0
        return np.array(chosen, np.int32)
