"""How much of a link the context columns account for.

If a store or a customer is the cause, one item in a basket also foretells the other in the group's *other*
baskets. So a column's lift is the number of such meetings across baskets, over the number that chance gives.
A column that means nothing has a lift of 1 however fine it is, since no basket is compared with itself.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._search.discovery.columns import ContextColumn, Key, follow_from_basket
from rulewood._search.discovery.links import Edges, Holders, Links, SizeStrata, as_sets, signed_root_deviance
from rulewood._transactions.sets import Sets, distinct_sets

# A column counts for a link if its items cluster there by this z, and is crossed with others at the second.
_CLUSTERED_Z, _CROSSED_Z = 2.5, 3.5
# Finer groups than these give too few meetings: of a day, and of two columns crossed.
_LEAST_PER_DAY, _LEAST_PER_CROSSING = 10, 5
_LEAST_IF_COARSE = 30
# A column is taken for the customers if it has many groups, and they are small.
_FEWEST_CUSTOMERS, _MOST_TRIPS = 30, 250
_WEAK_EVIDENCE_Z = 2.0


class Effects(NamedTuple):
    """What one column, or all together, make of each link."""

    lift: Floats
    doubt: Floats  # the variance of the expected count under that lift, as a multiple of its value
    dispersion: Floats  # of the count across customers, as a multiple of the count; 0 in other columns
    clustering: Floats  # a z-score
    rests_on_few: Bools  # nothing is left without three customers

    @classmethod
    def none(cls, n: int) -> Self:
        return cls(np.ones(n), np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n, bool))

    def where(self, counts: Bools) -> Self:
        fields: list[Any] = [
            np.where(counts, *both) for both in zip(self, self.none(len(counts)), strict=True)
        ]
        return type(self)(*fields)


class Sides(NamedTuple):
    """The sets that a column is asked about. An edge's x is its base and first item, and y its second."""

    links: Links
    sets: Sets
    holders: Holders
    meetings: Codes  # by kind and link, the places in `sets` of two sets and their union

    @classmethod
    def of(cls, edges: Edges, strata: SizeStrata) -> Self:
        """The kinds are x with y, x with itself, y with itself; and then a base with y, and with itself."""
        bases, y = edges.bases, edges.pairs[:, 1:]
        x = np.column_stack([bases, edges.pairs[:, 0]])
        kinds = [(x, y, np.column_stack([x, y])), (x, x, x), (y, y, y)]
        if bases.shape[1]:
            kinds += [(bases, y, np.column_stack([bases, y])), (bases, bases, bases)]
        sets, places = distinct_sets(Sets.joined([as_sets(items) for kind in kinds for items in kind]))
        meetings = places.reshape(len(kinds), 3, -1).transpose(0, 2, 1)
        return cls(edges.links, sets, strata.holders(sets), meetings)

    @property
    def has_bases(self) -> bool:
        return len(self.meetings) > 3

    @property
    def saturation(self) -> Floats | float:
        """A cause does less where items are common already, as in the large baskets that hold both."""
        apart = self.holders.headroom[self.meetings[0, :, :2]].prod(axis=1)
        return 1.0 if self.has_bases else np.clip(self.links.dispersion / np.maximum(apart, 1e-9), 0.5, 1)

    def take(self, rows: Array) -> Self:
        return self._replace(links=self.links.take(rows), meetings=self.meetings[:, rows])


class Context:
    def __init__(self, strata: SizeStrata, customer: str | None, trusted: Sequence[str]) -> None:
        """The `trusted` columns, like `customer`, were named by the caller as causes."""
        self._strata, self._customer, self._trusted = strata, customer, {customer, *trusted}
        self._columns: dict[Key, ContextColumn] = {}

    @cached_property
    def causes(self) -> list[str]:
        """The columns that may explain a link, the coarsest first."""
        names = [name for name in self._strata.db.context if len(self._own(name).n)]
        doubted = [name for name in names if name not in self._trusted]
        derived = set(compress(doubted, follow_from_basket(doubted, self._strata))) if doubted else set()
        return sorted(set(names) - derived, key=lambda name: (self._own(name).noise, name))

    def effects(self, edges: Edges) -> tuple[Effects, Floats]:
        """The columns' joint effect on each edge; and a row of lifts for each of `causes`."""
        links, joint = edges.links, Effects.none(len(edges.pairs))
        if not self.causes or not len(edges.pairs):
            return joint, np.ones((len(self.causes), len(edges.pairs)))
        sides = Sides.of(edges, self._strata)
        each = [self._effects(self._own(name), sides) for name in self.causes]
        each = [
            effects.where((effects.clustering >= _CLUSTERED_Z) | (name == self._customer))
            for name, effects in zip(self.causes, each, strict=True)
        ]
        lifts, doubts, dispersions, clustering, few = map(np.array, zip(*each, strict=True))
        is_clear = (clustering >= _CROSSED_Z) | np.array([[self._own(name).is_time] for name in self.causes])
        # Beside a fine column, a crossing can only show an overlap, and a slight lift is not worth that.
        is_fine = np.array([[self._own(name).noise > 1 / _LEAST_IF_COARSE] for name in self.causes])
        is_clear &= is_fine | ~(is_clear & is_fine).any(axis=0) | (lifts**10 > links.lift)
        lift, doubt = np.where(is_clear, 1, lifts).prod(axis=0), np.where(is_clear, 0, doubts).sum(axis=0)
        kinds, kind_of = np.unique(is_clear, axis=1, return_inverse=True)
        for kind, chosen in enumerate(kinds.T):
            rows = np.flatnonzero(kind_of.ravel() == kind)
            for members, crossing in self._families(np.flatnonzero(chosen).tolist()):
                alone = (figures[members][:, rows].max(axis=0) for figures in (lifts, doubts))
                own_lift, own_doubt = self._crossed(crossing, chosen, sides.take(rows), *alone)
                lift[rows] *= own_lift
                doubt[rows] += own_doubt
        joint = joint._replace(
            lift=lift, doubt=doubt, dispersion=dispersions.max(axis=0), rests_on_few=np.any(few, axis=0)
        )
        return joint, np.where(few, np.maximum(lifts, links.lift), lifts)

    def _own(self, name: str) -> ContextColumn:
        weekly = self._column(Key((name,)))
        if weekly.is_time and (daily := self._column(Key((name,), by_day=True))).noise < 1 / _LEAST_PER_DAY:
            return daily
        return weekly

    def _column(self, key: Key) -> ContextColumn:
        if key not in self._columns:
            self._columns[key] = ContextColumn.of(key, self._strata)
        return self._columns[key]

    def _crossing(self, names: Sequence[str]) -> ContextColumn:
        return self._column(Key(tuple(sorted(names))))

    def _families(self, chosen: list[int]) -> list[tuple[list[int], tuple[str, ...]]]:
        """Columns are crossed where that leaves groups to compare; else they are taken as unrelated."""
        families: list[tuple[list[int], tuple[str, ...]]] = []
        for at in reversed(chosen):
            for place, (members, names) in enumerate(families):
                crossed = (*names, self.causes[at])
                if self._crossing(crossed).noise <= max(
                    2 * self._crossing(names).noise, 1 / (_LEAST_PER_CROSSING - 1)
                ):
                    families[place] = [*members, at], crossed
                    break
            else:
                families.append(([at], (self.causes[at],)))
        return families

    def _crossed(
        self, names: tuple[str, ...], chosen: Bools, sides: Sides, lift: Floats, doubt: Floats
    ) -> tuple[Floats, Floats]:
        """The lift of a family, given the largest of its members, and the doubt in it.

        A column that shows nothing alone is tried with it too, as a store may have promotions of its own.
        """
        room = 1 / (_LEAST_PER_CROSSING * self._crossing(names).noise)
        others = [
            name
            for name, is_in in zip(self.causes, chosen, strict=True)
            if not is_in and len(self._own(name).n) < room
        ]
        for crossed in [*[names] * (len(names) > 1), *((*names, name) for name in others)]:
            rows = np.flatnonzero(lift < sides.links.lift)
            if len(rows) and len(self._crossing(crossed).n):
                finer = self._effects(self._crossing(crossed), sides.take(rows))
                noise = np.sqrt(finer.doubt * finer.lift / np.maximum(sides.links.expected[rows], 1e-9))
                adds = finer.lift - lift[rows] > (_CLUSTERED_Z if crossed != names else 1) * noise
                lift[rows[adds]], doubt[rows[adds]] = (
                    finer.lift[adds],
                    np.maximum(finer.doubt, doubt[rows])[adds],
                )
        return lift, doubt

    def _effects(self, column: ContextColumn, sides: Sides) -> Effects:
        links, n = sides.links, len(self._strata.db)
        sums = column.meetings(sides.sets, sides.meetings, sides.holders.counts)
        x, y = np.moveaxis(sides.holders.counts[sides.meetings[..., :2]], -1, 0)
        across = sums["across"]
        by_chance = column.coverage * x * y / n * self._size_lifts(column, sides, sums)
        if sides.has_bases:
            # Only what the base does not foretell counts.
            by_chance[0] *= np.maximum(across[3] / by_chance[3], 1e-3)

        step = np.maximum(sums["across_per_mate"] / np.maximum(across, 1e-12), column.fineness)
        variance = step * np.maximum((1 - x / n) * (1 - y / n), 0.01)
        z = signed_root_deviance(across, by_chance) / np.sqrt(variance)
        clustering = np.maximum(z[0], (z[1] + z[2]) / np.sqrt(8) + z[0] / np.sqrt(2))

        # What groups show is taken to hold for transactions outside any group too, if many groups show it.
        excess = np.maximum(across[0] - by_chance[0], 0)
        widespread = np.maximum(excess - 2 * np.sqrt(sums[0]["across_across"]), 0)
        excess = column.coverage * excess + (1 - column.coverage) * widespread
        # Saturation is a correction to a slight effect. In a large one, the slopes on size show it already.
        excess *= sides.saturation ** (by_chance[0] / (by_chance[0] + excess)) ** 3
        scale = links.expected * column.coverage / by_chance[0]
        effects = Effects.none(len(excess))._replace(
            lift=1 + excess / by_chance[0], doubt=scale * step[0], clustering=clustering
        )
        if not self._is_customers(column):
            return effects
        of_others = links.observed - sums[0]["top_same"], links.expected * (1 - sums[0]["top_a"] / x[0])
        return effects._replace(
            dispersion=_dispersion(sums[0], scale, links.observed),
            rests_on_few=signed_root_deviance(*of_others) < _WEAK_EVIDENCE_Z * np.sqrt(links.dispersion),
        )

    def _size_lifts(self, column: ContextColumn, sides: Sides, sums: Array) -> Floats | float:
        """For each kind of meeting, how much more often it happens because of the sizes of a group's baskets.

        In logs, a set's rate has a slope on basket size, and the lift that size gives two sets is the product
        of their slopes and the variance of size. This is that lift overall, less the one within groups.
        """
        strata, n = self._strata, len(self._strata.db)
        if strata.counted is None:
            return 1.0
        selves = [1, 2, 4] if sides.has_bases else [1, 2]
        own = sums[selves]
        counts, sizes, own_sizes, _ = (figure[sides.meetings[selves, :, 0]] for figure in sides.holders)
        usual = np.maximum(strata.mean_size - own_sizes * counts / n, 0.1)
        slope = np.clip(np.log(np.maximum(sizes - own_sizes, 0.1) / usual) / strata.log_size_lift, -1, 2)
        between = np.log(max(column.size_products / strata.mean_size**2, 1e-3))
        within = max(strata.log_size_lift - between, strata.log_size_lift / 4)
        mates = own["same_sizes_per_mate"] - sizes * own["same_per_mate"] - own_sizes * own["across"]
        # A few holders tell little, so five imagined ones have just the mates that their slope implies.
        mates = (np.maximum(mates, 0) + 5 * usual * np.exp(slope * between)) / (own["same"] + 5)
        slope_within = np.clip(slope - (np.log(mates / usual) - slope * between) / within, -1, 2)

        left, right = np.array([(0, 1), (0, 0), (1, 1), (2, 1), (2, 2)][: len(sums)]).T
        in_groups = slope_within[left] * slope_within[right] * within
        of_groups = slope[left] * slope[right] * (between + within) - in_groups
        if not sides.has_bases:
            # The edge's own overall lift is known, and the two parts share what their sum misses.
            missed = np.log(np.maximum(sides.links.expected, 1e-9) * n / counts.prod(axis=0))
            missed -= in_groups[0] + of_groups[0]
            of_groups[0] += missed * abs(of_groups[0]) / (abs(of_groups[0]) + abs(in_groups[0]) + 0.02)
        return np.asarray(np.exp(of_groups))

    def _is_customers(self, column: ContextColumn) -> bool:
        if column.table.key.names == (self._customer,):
            return True
        is_fine = len(column.n) >= _FEWEST_CUSTOMERS and column.fineness > 1 / _MOST_TRIPS
        return is_fine and not column.is_time and len(column.table.key.names) == 1


def _dispersion(sums: Array, scale: Floats, count: Floats) -> Floats:
    """The squared residuals of the customers' counts, after their habits and a gain that all have alike."""
    gain = (sums["same"] - scale * sums["across"]) / np.maximum(sums["room"], 1e-9)
    squares = sums["same_same"] + scale**2 * sums["across_across"] + gain**2 * sums["room_room"]
    squares += 2 * (
        scale * gain * sums["across_room"] - scale * sums["same_across"] - gain * sums["same_room"]
    )
    return np.asarray((squares + count - sums["same"]) / np.maximum(count, 1))
