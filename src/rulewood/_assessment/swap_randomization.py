"""Random transactions with the basket sizes and the item counts of given ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rulewood._kernels.stats import swaps
from rulewood._runtime.arrays import Array, Codes, Counts
from rulewood._runtime.errors import LimitError, by_interface
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

MAX_ENTRIES = 2**31 - 1

# A swap moves two entries, so after this many for each entry a share e ** -6 of them has not moved.
_SWAPS_PER_ENTRY = 3
_MOST_SWEEPS = 200
_FEWEST_STEPS = 1024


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
            test = by_interface("significance(adjust='basket_size')", "--significance --adjust basket_size")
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
            lambda: swaps.membership(entries, len(index), words, job.stop), cost=20 * len(entries)
        )
        return cls(baskets.offsets, code_of_rank, entries, bits, keys)

    def walked(self, steps: int, seed: int, stop: Codes) -> tuple["Shuffle", float]:
        """The state after so many steps from this one, and the share of them that swapped."""
        moved = replace(self, entries=self.entries.copy(), bits=self.bits.copy(), keys=self.keys.copy())
        return moved, swaps.walk(moved.entries, moved.bits, moved.keys, steps, seed, stop)

    def steps_to_mix(self, seed: int, stop: Codes) -> int:
        """Enough for every entry to move. A trial tells how many are refused, as most are in dense data."""
        sweep = max(len(self.entries), _FEWEST_STEPS)
        _, swapped = self.walked(sweep, seed, stop)
        return sweep * math.ceil(_SWAPS_PER_ENTRY / max(swapped, _SWAPS_PER_ENTRY / _MOST_SWEEPS))

    def baskets(self, new_codes: Codes) -> Sets:
        """With the item of code c as `new_codes[c]`, in any order."""
        return Sets(self.offsets, new_codes[self.code_of_rank].take(self.entries[:, 1]))
