"""Testing patterns against random transactions with the same basket sizes and item counts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulewood._assessment.assess import count_itemsets, ungrouped_rules, whole_patterns
from rulewood._kernels.index.count import Plan, count_block
from rulewood._kernels.stats import combinatorics
from rulewood._results.measures import (
    ItemsetMeasure,
    RuleMeasure,
    check_measure,
    itemset_measure,
    rule_measure,
)
from rulewood._results.reading import given_itemsets
from rulewood._results.tables import Itemsets, Rules
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError, option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.index import BLOCK_SIZE, Baskets, BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local

MAX_ENTRIES = 2**31 - 1

# A swap moves two entries, so after this many for each entry a share e ** -6 of them has not moved.
_SWAPS_PER_ENTRY = 3
_MOST_SWEEPS = 200
_FEWEST_STEPS = 1024
_STEPS_PER_TASK = 1 << 20
_NANOSECONDS_PER_STEP = 15
# Equal values can be rounded differently when they come from different counts.
_TIE = 1e-12


def permutation_test(
    db: Transactions,
    rules: Any,
    *,
    measure: RuleMeasure | ItemsetMeasure = "lift",
    rounds: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules | Itemsets:
    """Test patterns against random transactions with the same basket sizes and item counts.

    Each round swaps items between baskets at random. The p-value is (1 + the rounds in which `measure` is at
    least as high as on `db`) / (1 + `rounds`), so it is never 0. It is not corrected for multiple testing.

    Parameters
    ----------
    db : Transactions
        The transactions, on this machine.
    rules : Rules, Itemsets, path, frame or iterable
        An `Itemsets`, or rules in any form that `assess` takes, but not a `group_by` table.
    measure : str
        A measure for which higher is stronger.
    rounds : int
        The number of random data sets.
    seed : int
        Fixes them.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules or Itemsets
        The patterns counted on `db`, with `permutation_p_value`, which is NaN where the measure is.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["eggs", "soap"]] * 20)
    >>> rw.permutation_test(db, ["{tea} => {jam}"], rounds=99)["permutation_p_value"].tolist()
    [0.01]
    """
    db = check_local(db, "permutation_test")
    check_measure(measure, (Itemsets if isinstance(rules, Itemsets) else Rules)._MEASURES)
    rounds, seed = check_integer("rounds", rounds, least=1), check_integer("seed", seed, least=0)
    catalogue = db._vocabulary.catalogue
    if catalogue.absent is not None or catalogue.ancestors is not None:
        cause = f"{option('keep_items', True)} or {option('with_absent')}"
        warn(
            f"the items that {cause} added are shuffled as if they were bought, which makes baskets that "
            f"cannot occur, so these p-values may be too small. Use {option('significance')}."
        )
    with Job("permuting", n_jobs, progress) as job:
        table: Rules | Itemsets
        if isinstance(rules, Itemsets):
            table = count_itemsets(db, given_itemsets(rules, db=db), job)
        else:
            table = ungrouped_rules(db, rules, job, "a permutation test")
        observed = table[measure]
        threshold = observed * (1 - _TIE * np.sign(observed))
        as_high = (
            _rounds_as_high(_ShuffledMeasure(db, table, measure), threshold, rounds, seed, job)
            if len(table)
            else 0
        )
    p = np.where(np.isnan(observed), np.nan, (1 + as_high) / (1 + rounds))
    return table._with_computed(db, {"permutation_p_value": p})


@dataclass(frozen=True, eq=False)
class Shuffle:
    """One state of the swap chain. Its items are ranks, the most frequent item first."""

    offsets: Counts
    code_of_rank: Codes
    entries: Codes  # (entries, 2): row and rank
    bits: Array
    keys: Array

    @classmethod
    def of(cls, index: BlockIndex, job: Job) -> "Shuffle":
        if max(index.n_entries, len(index)) > MAX_ENTRIES:
            test = f"{option('significance')} with {option('adjust', 'basket_size')}"
            raise LimitError(
                f"a permutation test takes at most {MAX_ENTRIES:,} entries and as many transactions. "
                f"Filter to a sample first, or use {test}."
            )
        code_of_rank = np.argsort(-index.item_counts, kind="stable").astype(np.int32)
        baskets = index.baskets(job, np.argsort(code_of_rank).astype(np.int32))
        entries = np.column_stack([baskets.owners().astype(np.int32), baskets.codes])
        # Bits are faster than keys, so as many items get them as two words an entry allow.
        words = min(-(-index.n_items // 64), 2 * index.n_entries // max(len(index), 1))
        bits, keys = job.run(
            lambda: combinatorics.membership(entries, len(index), words, job.stop), cost=20 * len(entries)
        )
        return cls(baskets.offsets, code_of_rank, entries, bits, keys)

    def walked(self, steps: int, seed: int, stop: Codes) -> tuple["Shuffle", float]:
        """The state after so many steps from this one, and the share of them that swapped."""
        moved = replace(self, entries=self.entries.copy(), bits=self.bits.copy(), keys=self.keys.copy())
        return moved, combinatorics.walk(moved.entries, moved.bits, moved.keys, steps, seed, stop)

    def steps_to_mix(self, seed: int, stop: Codes) -> int:
        """Enough for every entry to move. A trial tells how many are refused, as most are in dense data."""
        sweep = max(len(self.entries), _FEWEST_STEPS)
        _, swapped = self.walked(sweep, seed, stop)
        return sweep * math.ceil(_SWAPS_PER_ENTRY / max(swapped, _SWAPS_PER_ENTRY / _MOST_SWEEPS))

    def baskets(self, new_codes: Codes) -> Sets:
        """With the item of code c as `new_codes[c]`, in any order."""
        return Sets(self.offsets, new_codes[self.code_of_rank].take(self.entries[:, 1]))


class _ShuffledMeasure:
    """One measure of a table's patterns on shuffled transactions; the counting is planned once."""

    def __init__(self, db: Transactions, table: Rules | Itemsets, measure: str) -> None:
        self.index, self._table, self._name = db._index, table, measure
        patterns = table._patterns
        parts = patterns.sides if isinstance(table, Itemsets) else (whole_patterns(patterns), *patterns.sides)
        sets = Sets.joined(parts).recoded(db._vocabulary.codes_of(patterns.vocabulary))
        self._plan = Plan(sets.offsets, sets.codes, self.index.item_counts)
        self._in_use = np.full(self.index.n_items + 1, -1, np.int32)
        self._in_use[sets.codes] = sets.codes

    def measure(self, shuffle: Shuffle, stop: Codes) -> Floats:
        counts, table = self._count(shuffle.baskets(self._in_use), stop), self._table
        if isinstance(table, Rules):
            both, antecedent, consequent = counts.reshape(3, -1)
            return rule_measure(self._name, both, antecedent, consequent, len(self.index), threaded=False)
        assert table._item_counts is not None
        return itemset_measure(self._name, counts, len(self.index), table._side("items"), table._item_counts)

    def _count(self, baskets: Sets, stop: Codes) -> Counts:
        totals = np.zeros(self._plan.n_nodes, np.int64)
        for start in range(0, len(baskets), BLOCK_SIZE):
            if self._plan.n_nodes and not stop[0]:
                block = Baskets(baskets.slice(start, start + BLOCK_SIZE)).block(self.index.n_items)
                count_block(self._plan, block, totals, stop)
        return self.index.answers(self._plan, totals)


def _rounds_as_high(
    shuffled: _ShuffledMeasure, threshold: Floats, rounds: int, seed: int, job: Job
) -> Counts:
    """By Besag and Clifford's scheme: walk from the data to a hub, then from the hub once for each round.

    The chain is reversible, so under the null the data are one more such walk, and the p-value is valid
    even where the chain mixes slowly. The rounds are also free to run on any thread.
    """
    trial_seed, hub_seed, first_seed = (
        int(word) for word in np.random.SeedSequence(seed).generate_state(3, np.uint64)
    )
    start = Shuffle.of(shuffled.index, job)
    cost = _NANOSECONDS_PER_STEP * len(start.entries)
    steps = job.run(lambda: start.steps_to_mix(trial_seed, job.stop), cost=cost)
    cost = _NANOSECONDS_PER_STEP * steps
    hub, _ = job.run(lambda: start.walked(steps, hub_seed, job.stop), cost=cost)
    per_task = max(1, _STEPS_PER_TASK // (steps + 8 * len(threshold)))

    def tally(first: int) -> Counts:
        as_high = np.zeros(len(threshold), np.int64)
        for number in range(first, min(first + per_task, rounds)):
            if not job.stop[0]:
                # Each round reads its own stretch of one random stream.
                shuffle, _ = hub.walked(steps, (first_seed + 2 * steps * number) % 2**64, job.stop)
                as_high += shuffled.measure(shuffle, job.stop) >= threshold
        return as_high

    tallies = job.stream(tally, range(0, rounds, per_task), cost=rounds * cost)
    return sum(tallies, np.zeros(len(threshold), np.int64))
