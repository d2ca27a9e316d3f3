"""Itemsets over several levels of a hierarchy, where an item implies its ancestors."""

import numpy as np

from rulewood._transactions.sets import Sets


def without_ancestors(sets: Sets, ancestors: Sets) -> Sets:
    """Each tidy set, less the items that are an ancestor of another in it."""
    above = ancestors.take(sets.codes)
    implied = Sets(above.offsets[sets.offsets], above.codes).tidied()
    # Both keys ascend, since the sets are tidy.
    keys, implied_keys = (each.owners() << 32 | each.codes for each in (sets, implied))
    is_implied = np.append(implied_keys, -1)[np.searchsorted(implied_keys, keys)] == keys
    return Sets(sets.offsets, np.where(is_implied, -1, sets.codes).astype(np.int32)).tidied()
