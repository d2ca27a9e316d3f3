"""The beam search for the conjunction of conditions under which some values are highest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from rulewood._columns.cuts import shortest_cuts
from rulewood._columns.features import Condition, learn_feature
from rulewood._columns.kinds import value_label
from rulewood._io.frames import Column
from rulewood._kernels.trees.segments import SegmentScorer, histograms, select
from rulewood._results.patterns import Origin
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.errors import InputError, option, unknown_name
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer, check_number
from rulewood._trees.binning import bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.inputs import Inputs, filtered
from rulewood._trees.mean_tests import Outcome
from rulewood._trees.segments import (
    Segments,
    Subgroup,
    meeting_all,
    outcome_values,
    p_values,
    read_outcome,
    read_rows,
    remarks,
)

_WIDTH = 10
_N_TUNED = 2  # of each level's best
# In nats, besides the log of the number of columns and the kernel's own prices.
_CONDITION_PRICE = 1
# What a shorter threshold may lose: half a nat, and a thousandth of what the segment's rows are worth.
_SLACK, _SLACK_SHARE = 0.5, 0.001
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

_SIGNS = {"higher": (1,), "lower": (-1,), "both": (1, -1)}
_MIN_COUNT = 20
# A failure ends the search of a scale, unless its score is one that chance hardly gives.
_SURE_SCORE = 10
_MOST_FAILURES = 5


class BinTest(NamedTuple):
    """A condition as a flag for each bin of its column."""

    column: int
    allowed: bytes
    price: float


Tests = tuple[BinTest, ...]


class Conjunction(NamedTuple):
    """`score` is its gain, less the prices of its tests."""

    score: float
    tests: Tests


class BinnedTable:
    """A table's bins, laid out for the kernel."""

    def __init__(self, X: Any, n_rows: int, job: Job) -> None:
        # The bins of a column's tails follow a tree's target. These must know nothing of the tested rows.
        blank = np.zeros(n_rows)
        self.data = data = Dataset(X, blank, None, job, regression=True, style="recommended", exact_rows=0)
        self.columns = data.bins_by_column
        self.offsets = np.cumsum([0, *(bin_count(scale) + 1 for scale in data.scales)], dtype=np.int64)
        self.ordered = np.array([each.numeric or each.ordered for each in data.features], np.uint8)
        self.column_price = _CONDITION_PRICE + math.log(max(data.usable.sum(), 1))

    def order(self, values: Floats) -> Array:
        """The rows by a hash of their bins and their value, which is the same however they were sorted."""
        hashes = (values + 0.0).view(np.uint64)
        for bins in self.columns:
            hashes *= _HASH_FACTOR
            hashes += bins
        return np.argsort(hashes)

    def passing(self, tests: Tests) -> list[Bools]:
        return [np.frombuffer(test.allowed, bool).take(self.columns[test.column]) for test in tests]

    def meeting(self, condition: Condition) -> Bools:
        """As `condition.holds`, but of the numbers it reads only those in a threshold's own bin."""
        array, scale = self.data.arrays[condition.column], self.data.scales[condition.column]
        if isinstance(scale, int) or condition.value is None:
            return condition.holds(array)
        bins, ends = self.columns[condition.column], (condition.above, condition.up_to)
        low, high = (
            far if end is None else int(np.searchsorted(scale.edges, end))
            for end, far in zip(ends, (-1, scale.n_bins), strict=True)
        )
        rows = (bins > low) & (bins < high)
        unsure = np.flatnonzero((bins == low) | (bins == high))
        rows[unsure] = condition.holds(array[unsure])
        return rows


class Beam:
    """Searches among `rows`. `values` lie from 0 to 1, and a segment's mean must be above that of all."""

    def __init__(self, table: BinnedTable, values: Floats, rows: Codes, min_count: float, job: Job) -> None:
        self._table, self._values, self._job = table, values, job
        self._rows: dict[Tests, Codes] = {(): rows}
        own = values[rows]
        self._total, self._dispersion, self._scorer = float(own.sum()), 1.0, None
        if len(own) and own.min() < own.max():
            mean = self._total / len(own)
            self._dispersion = float(own.var()) / (mean * (1 - mean))
            self._scorer = SegmentScorer(len(own), self._total, self._dispersion, values.mean(), min_count)

    def rows_of(self, tests: Tests) -> Codes:
        if tests not in self._rows:
            *_, (column, allowed, _) = tests
            self._rows[tests] = select(self._table.columns[column], self.rows_of(tests[:-1]), allowed)
        return self._rows[tests]

    def search(self, max_conditions: int) -> list[Conjunction]:
        """All that the beam held, the best first."""
        level, best = [Conjunction(0, ())], list[Conjunction]()
        for size in range(1, max_conditions + 1):
            cost = 0.5 * len(level) * len(self._rows[()]) * len(self._table.ordered)
            longer = [each for part in self._job.map(self._extended, level, cost=cost) for each in part]
            # One for each set of columns, lest near copies fill the beam.
            by_columns = {frozenset(test.column for test in each.tests): each for each in sorted(longer)}
            level = sorted(by_columns.values(), reverse=True)[:_WIDTH]
            if size > 1:
                level[:_N_TUNED] = self._job.map(self.tuned, level[:_N_TUNED], cost=cost / _WIDTH)
            best += level
            if not level:
                break
        return sorted(best, reverse=True)

    def tuned(self, found: Conjunction) -> Conjunction:
        """With each test chosen again, among the rows that meet the others."""
        for _ in found.tests:
            first, others = found.tests[0], found.tests[1:]
            again = self._narrowed(others, first.column)
            found = max([Conjunction(found.score, (*others, first)), *again])
        return found

    def conditions(self, tests: Tests, *, polish: bool) -> list[Condition]:
        """The tests on the values themselves. If `polish`, a threshold may leave the edge of its bin."""
        segment = self.rows_of(tests)
        size, total = len(segment), float(self._values[segment].sum())
        inner = (total + 0.5) / (size + 1)
        outer = (self._total - total + 0.5) / (len(self._rows[()]) - size + 1)
        # What the gain rises by if a row of value 0, or 1, is in the segment.
        low, high = np.log([(1 - inner) / (1 - outer), inner / outer]) / self._dispersion
        slack = _SLACK + _SLACK_SHARE * abs(low * (size - total) + high * total)

        def condition(test: BinTest) -> Condition:
            feature, allowed = self._table.data.features[test.column], np.frombuffer(test.allowed, bool)
            if allowed[-1]:
                return Condition(test.column, feature, "missing")
            if allowed[:-1].all() and len(feature.labels) != 1:
                return Condition(test.column, feature, "known")
            if not feature.numeric:
                return Condition(test.column, feature, "in", tuple(np.flatnonzero(allowed).tolist()))
            bounds = {}
            for sign, rows, inside in self._edges(test, tuple(each for each in tests if each != test)):
                worth = low + (high - low) * self._values[rows] if polish else np.where(inside, 2, -2) * slack
                numbers = self._table.data.arrays[test.column][rows]
                bounds[sign] = _best_cut(numbers, sign * worth, slack, feature.dated)
            return Condition.interval(test.column, feature, bounds.get(1), bounds.get(-1))

        return self._job.map(condition, tests, cost=10.0 * len(self._rows[()]))

    def _extended(self, parent: Conjunction) -> list[Conjunction]:
        """A condition need not pay its price at once, since it may with the next. But it must gain."""
        longer = self._narrowed(parent.tests)
        return [each for each in longer if each.score + each.tests[-1].price > parent.score]

    def _narrowed(self, tests: Tests, only: int | None = None) -> list[Conjunction]:
        """The best few with one more test, on any other column or on `only` one."""
        if self._scorer is None:
            return []
        first, stop = (0, len(self._table.ordered)) if only is None else (only, only + 1)
        offsets = self._table.offsets[first : stop + 1] - self._table.offsets[first]
        bins = self._table.data.bins if only is None else self._table.columns[only, :, None]
        sums = histograms(bins, self._values, self.rows_of(tests), offsets)
        scores, prices, allowed = self._scorer.best(sums, offsets, self._table.ordered[first:stop])
        scores[[test.column - first for test in tests if first <= test.column < stop]] = -np.inf
        paid, found = self._table.column_price + sum(test.price for test in tests), []
        for at in np.argsort(-scores, kind="stable")[: min(_WIDTH, np.isfinite(scores).sum())].tolist():
            flags = allowed[offsets[at] : offsets[at + 1]].tobytes()
            test = BinTest(first + at, flags, self._table.column_price + prices[at])
            found.append(Conjunction(scores[at] - paid, (*tests, test)))
        return found

    def _edges(self, test: BinTest, others: Tests) -> Iterator[tuple[int, Codes, Bools]]:
        """For a lower bound (1) and an upper (-1): the rows in two bins on either side, and which pass."""
        rows, allowed = self.rows_of(others), np.frombuffer(test.allowed, bool)
        bins = self._table.columns[test.column].take(rows)
        held = np.flatnonzero(np.bincount(bins, minlength=len(allowed))[:-1])
        for at in np.flatnonzero(np.diff(allowed[held])).tolist():
            near = (bins >= held[max(at - 1, 0)]) & (bins <= held[at + 1 : at + 3][-1])
            yield 1 if allowed[held[at + 1]] else -1, rows[near], allowed[bins[near]]


def _best_cut(numbers: Array, worth: Floats, slack: float, dated: bool) -> float:
    """The shortest cut above which the rows are worth about the most."""
    distinct, places = np.unique(numbers, return_inverse=True)
    kept = -np.cumsum(np.bincount(places, worth))[:-1]
    good = np.flatnonzero(kept >= kept.max() - slack)
    lower, upper = distinct[[good[0], good[-1] + 1], None].astype(np.float64)
    return float(shortest_cuts(lower, upper, np.array([numbers.dtype == np.float32]), dated)[0])


def segments(
    table: Any,
    target: Any,
    k: int = 10,
    *,
    positive: Any = None,
    direction: Literal["higher", "lower", "both"] = "higher",
    features: Sequence[str] | None = None,
    max_conditions: int = 3,
    min_count: int | None = None,
    max_overlap: float = 0.5,
    alpha: float = 0.05,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Segments:
    """Find the groups of a table's rows in which a target is unusual, and not by chance.

    A segment is a few conditions: a threshold or range of a number, date or ordered category, a set of
    categories, or a missing value. Each one moves the target among the rows that meet the others. Segments
    are searched on a random half of the rows and tested on the rest; their figures come from all.

    Parameters
    ----------
    table : path, list of paths or frame
        Whatever `read_table` reads, or a pandas, Polars, Arrow or DuckDB frame, or a dict of columns.
    target : str or array
        A column's name, or a value for each row, such as a model's errors. Numbers are compared by their
        mean, and classes by the rate of `positive`. A row without a target is left out.
    k : int
        The most segments.
    positive : class, optional
        The class whose rate is compared; of two classes, by default true or else the rarer.
    direction : {"higher", "lower", "both"}
        How a segment's mean differs from the overall mean.
    features : list of str, optional
        The columns that conditions may use; by default all others. Ids are passed over, with a warning.
    max_conditions : int
        The most conditions in a segment.
    min_count : int, optional
        The fewest rows in a segment; by default 20.
    max_overlap : float
        The most that two segments overlap: the rows in both, as a share of the rows in either.
    alpha : float
        About the highest chance that any segment is false.
    seed : int
        Fixes the two halves.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Segments
        The strongest first: by `excess`, over what that varies by among as many random rows. If there is
        none, printing the result says why.

    Raises
    ------
    InputError
        A column or class is unknown, the target is constant, or there are too few rows.

    Examples
    --------
    >>> import rulewood as rw
    >>> trips = {"km": list(range(100)) * 4, "sky": ["sun"] * 200 + ["fog", "rain"] * 100}
    >>> late = [km >= 60 and sky != "sun" for km, sky in zip(*trips.values())]
    >>> rw.segments(trips, late)["conditions"].tolist()
    ['km>59 and sky in (fog, rain)']
    """
    limits = Limits(
        k=check_integer("k", k, least=1),
        direction=check_choice("direction", direction, tuple(_SIGNS)),
        max_conditions=check_integer("max_conditions", max_conditions, least=1),
        min_count=_MIN_COUNT if min_count is None else check_integer("min_count", min_count, least=1),
        max_overlap=check_number("max_overlap", max_overlap, most=1),
        alpha=check_number("alpha", alpha, most=1, strict=True),
        seed=check_integer("seed", seed, least=0),
    )
    with Job("segments", n_jobs, progress) as job:
        inputs = read_rows(table, [], job)
        name, column, known = read_outcome(inputs, target)
        inputs = _chosen_columns(inputs, features, name)
        if not known.all():
            inputs, column = inputs.filtered(known), filtered(column, known)
        if inputs.n_rows < (
            needed := max(2 * _MIN_COUNT if min_count is None else min_count + 1, _MIN_COUNT)
        ):
            raise InputError(
                f"{inputs.n_rows:,} rows have a target, which is too few: segments of "
                f"{option('min_count', limits.min_count)} need at least {needed:,}."
            )
        positive = _positive_class(column, positive)
        values = outcome_values(column, positive)
        if values.min() == values.max():
            raise InputError("the target is constant, so no rows can be unusual. Choose another.")
        covering = Covering(BinnedTable(inputs, inputs.n_rows, job), Outcome(values), limits, job)
        found, rows = covering.run()
    said = [*([] if found else [covering.why_none]), *remarks(name, positive, known)]
    settings = {"target": name, "positive": positive, "n_rows": len(values), **vars(limits)}
    origin = Origin(settings=settings, remark=" ".join(said) or None, n_transactions=len(values))
    return Segments._measured(found, rows, covering.outcome, origin)


@dataclass(frozen=True)
class Limits:
    k: int
    direction: str
    max_conditions: int
    min_count: int
    max_overlap: float
    alpha: float
    seed: int


class Covering:
    """One search.

    The n-th segment that is tested gets 1 / (n (n + 1)) of `alpha`, which sums to 1. One that passes hands
    its share on to the next, as in Wiens's fallback procedure.
    """

    def __init__(self, table: BinnedTable, outcome: Outcome, limits: Limits, job: Job) -> None:
        self._table, self.outcome, self._limits, self._job = table, outcome, limits, job
        # A stream of its own, since a target may have been simulated with the same seed.
        stream = np.random.SeedSequence(limits.seed, spawn_key=tuple(b"segments"))
        self._lots = np.empty(table.data.n_rows)
        self._lots[table.order(outcome.values)] = np.random.default_rng(stream).random(table.data.n_rows)
        self._searched = self._lots < 0.5
        self._tested = ~self._searched
        self._free = np.ones(table.data.n_rows, bool)  # in no segment so far
        self._found: list[tuple[Subgroup, Bools]] = []
        self._n_tests, self._handed_on = 0, 0.0
        self.why_none = (
            f"No {limits.min_count:,} rows stand out under any conditions."
            if table.data.usable.any()
            else "Every column was passed over as an id."
        )

    def run(self) -> tuple[list[Subgroup], list[Bools]]:
        for scale in self._scales():
            n_tries = len(self._found)
            signed = {sign: scale if sign > 0 else 1 - scale for sign in _SIGNS[self._limits.direction]}
            while len(self._found) < self._limits.k and n_tries < len(self._found) + _MOST_FAILURES:
                n_tries += 1
                if not self._try_next(signed):
                    break
        segments, rows, free = [], [], np.ones_like(self._free)
        for segment, own in sorted(self._found, key=lambda pair: -self.outcome.strength(pair[1])):
            if self.outcome.moves(own & free, segment.sign):
                segments.append(segment)
                rows.append(own)
                free &= ~own
        return segments, rows

    def _scales(self) -> Iterator[Floats]:
        """The target from 0 to 1, in the two ways in which the search sees it.

        A few large amounts would lead it astray, so it tries ranks first. They miss a rise of only the
        highest amounts, so it then tries the amounts, held within nearly all of their range.
        """
        if self.outcome.events is not None:
            yield from [self.outcome.events.astype(np.float64)] * 2
            return
        values = self.outcome.values
        bins = BinnedTable(values[:, None], len(values), self._job).columns[0]
        counts = np.bincount(bins)
        yield ((np.cumsum(counts) - counts / 2) / len(bins)).take(bins)
        distinct = np.unique(values)
        low, high = distinct[[len(distinct) // 200, -1 - len(distinct) // 200]]
        yield (values.clip(low, high) - low) / (high - low)

    def _try_next(self, signed: dict[int, Floats]) -> bool:
        """Whether it is worth going on."""
        if (proposal := self._propose(signed)) is None:
            return False
        sign, (score, tests) = proposal
        masks = self._table.passing(tests)
        # Whatever comes of it, the search must not propose these rows again.
        self._searched &= ~meeting_all(masks)
        kept, p_adjusted = self._test(masks, sign)
        if not kept:
            self.why_none = (
                "No segment is clear of chance: the best did not hold on the rows kept for testing."
            )
            return score > _SURE_SCORE
        if not self.outcome.moves(meeting_all([self._free, *(masks[at] for at in kept)]), sign):
            return True
        for segment, rows in self._settled(tuple(tests[at] for at in kept), signed[sign], sign, p_adjusted):
            if self._fits(rows, sign):
                self._found.append((segment, rows))
                self._free &= ~rows
                break
        return True

    def _propose(self, signed: dict[int, Floats]) -> tuple[int, Conjunction] | None:
        """The direction and the best conjunction on the searched half. A plain one shows in a sample."""
        searched, proposals = self._searched & self._free, []
        for step in sorted({np.count_nonzero(searched) // tuning.SEGMENT_SAMPLE_ROWS or 1, 1}, reverse=True):
            rows = _positions(searched & (self._lots < 0.5 / step))
            for sign, values in signed.items():
                beam = Beam(self._table, values, rows, self._limits.min_count / 2 / step, self._job)
                if best := next(filter(self._is_apart, beam.search(self._limits.max_conditions)), None):
                    # Most rows may be low only because a few are high. The few are the unusual ones.
                    proposals.append(
                        (best.score * (1 - len(beam.rows_of(best.tests)) / len(rows)), sign, best)
                    )
            if any(best.score > tuning.SEGMENT_SAMPLE_SCORE for *_, best in proposals):
                break
        return max(proposals)[1:] if proposals else None

    def _test(self, masks: list[Bools], sign: int) -> tuple[list[int], float]:
        """The conditions that hold on the tested half, after dropping the weakest in turn, and their p."""
        self._n_tests += 1
        kept, whole = list(range(len(masks))), self._handed_on + 1 / (self._n_tests * (self._n_tests + 1))
        for dropped in range(len(masks)):
            own = [masks[at] for at in kept]
            each = p_values(self.outcome, own, self._tested, sign, self._job)
            beyond_earlier = self.outcome.p_value(meeting_all(own), self._tested & self._free, sign)
            # Two thirds of this test's share go to all the conditions, and the rest to their subsets.
            share = whole / (3 * 2**dropped * math.comb(len(masks), dropped) if dropped else 1.5)
            if (p_adjusted := max(*each, beyond_earlier) / share) <= self._limits.alpha:
                self._handed_on = share
                return kept, p_adjusted
            del kept[int(np.argmax(each))]
        self._handed_on = 0
        return [], 1.0

    def _settled(self, tests: Tests, values: Floats, sign: int, p: float) -> Iterator[tuple[Subgroup, Bools]]:
        """The segment with its thresholds and sets tuned on both halves; then with less and less tuning."""
        beam = Beam(self._table, values, _positions(self._free), self._limits.min_count, self._job)
        tuned = beam.tuned(beam.tuned(Conjunction(-math.inf, tests))).tests
        for own, polish in ((tuned, True), (tuned, False), (tests, False)):
            conditions = beam.conditions(tuple(sorted(own)), polish=polish)
            rows = meeting_all(list(map(self._table.meeting, conditions)))
            yield Subgroup(conditions, sign, p), rows

    def _is_apart(self, found: Conjunction) -> bool:
        return not self._overlaps(meeting_all(self._table.passing(found.tests)))

    def _overlaps(self, rows: Bools) -> bool:
        most = self._limits.max_overlap
        return any(
            np.count_nonzero(rows & own) > most * np.count_nonzero(rows | own) for _, own in self._found
        )

    def _fits(self, rows: Bools, sign: int) -> bool:
        return bool(
            self._limits.min_count <= np.count_nonzero(rows) < len(rows)
            and not self._overlaps(rows)
            and self.outcome.moves(rows, sign)
            and self.outcome.moves(rows & self._free, sign)
        )


def _positions(rows: Bools) -> Codes:
    return np.flatnonzero(rows).astype(np.int32)


def _chosen_columns(inputs: Inputs, features: Any, name: str | None) -> Inputs:
    if features is None:
        places = [at for at, own in enumerate(inputs.names) if own != name]
    else:
        wanted = [features] if isinstance(features, str) else features
        places = inputs.positions(list(dict.fromkeys(map(str, wanted))), option("features"))
    names = [inputs.names[at] for at in places]
    if name in names:
        raise InputError(f"{name!r} is the target, so it cannot be among {option('features')} too.")
    if not names:
        raise InputError("there is no column but the target to describe the rows by.")
    return Inputs([inputs.columns[at] for at in places], names, inputs.named, inputs.n_rows)


def _positive_class(column: Column, positive: object) -> bool | str | None:
    """The class as it prints, or None for a target that is compared by its mean."""
    feature, codes = learn_feature("target", column, categorical=positive is not None)
    if feature.numeric:
        return None
    labels = feature.labels
    if positive is not None:
        code = feature.code_of(value_label(positive), retyped=True)
        if not 0 <= code < len(labels):
            raise unknown_name("class", positive, labels, place=option("positive"))
    elif len(labels) > 2:
        raise InputError(
            f"the target has {len(labels):,} classes. Name the one whose rate is compared, as in "
            f"{option('positive', labels[-1])}. If it is an amount or a time, turn it into numbers."
        )
    else:
        truths = [at for at, label in enumerate(labels) if label.lower() in ("true", "t")]
        rarer = len(labels) - 1 - int(np.bincount(codes)[::-1].argmin())
        code = truths[0] if truths and feature.holds_truths else rarer
    return labels[code] == "True" if feature.kind == "boolean" else labels[code]
