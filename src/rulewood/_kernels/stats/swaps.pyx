"""Swap randomisation: two baskets trade an item each, so basket sizes and item counts never change."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from rulewood._kernels.bits cimport prefetch, stopped
from rulewood._kernels.scramble cimport scrambled

cdef enum:
    BATCH = 32  # steps whose memory is fetched ahead together

cdef struct Entry:
    int32_t row, item

# Whether a row holds an item: a bit if the item is among the first, else a key in an open-addressed table.
cdef struct Members:
    uint64_t *bits
    Py_ssize_t words
    uint64_t *keys  # 0 is free
    uint64_t mask


cdef inline bint has_bit(const Members *members, int32_t item) noexcept nogil:
    return item >> 6 < members.words


cdef inline uint64_t *word_of(const Members *members, int32_t row, int32_t item) noexcept nogil:
    return members.bits + row * members.words + (item >> 6)


cdef inline uint64_t key_of(int32_t row, int32_t item) noexcept nogil:
    return <uint64_t>(item + 1) << 32 | <uint64_t>row


cdef inline uint64_t slot_of(const Members *members, uint64_t key) noexcept nogil:
    """Where the key is, or would go."""
    cdef uint64_t at = scrambled(key) & members.mask
    while members.keys[at] and members.keys[at] != key:
        at = (at + 1) & members.mask
    return at


cdef inline uint64_t holds(const Members *members, int32_t row, int32_t item) noexcept nogil:
    if has_bit(members, item):
        return word_of(members, row, item)[0] >> (item & 63) & 1
    return members.keys[slot_of(members, key_of(row, item))] != 0


cdef inline void fetch(const Members *members, int32_t row, int32_t item) noexcept nogil:
    if has_bit(members, item):
        prefetch(word_of(members, row, item))
    else:
        prefetch(members.keys + (scrambled(key_of(row, item)) & members.mask))


cdef void toggle_key(Members *members, uint64_t key) noexcept nogil:
    cdef uint64_t gap = slot_of(members, key)
    if not members.keys[gap]:
        members.keys[gap] = key
        return
    # Move back each later key of the run whose search would otherwise stop at the gap.
    cdef uint64_t at = (gap + 1) & members.mask
    while members.keys[at]:
        if (at - scrambled(members.keys[at])) & members.mask >= (at - gap) & members.mask:
            members.keys[gap] = members.keys[at]
            gap = at
        at = (at + 1) & members.mask
    members.keys[gap] = 0


cdef inline void toggle(Members *members, int32_t row, int32_t item, uint64_t wanted) noexcept nogil:
    """`wanted` is 0 or 1; as it cannot be predicted, bits do not branch on it."""
    if has_bit(members, item):
        word_of(members, row, item)[0] ^= wanted << (item & 63)
    elif wanted:
        toggle_key(members, key_of(row, item))


cdef inline uint64_t try_swap(Members *members, Entry *first, Entry *second) noexcept nogil:
    cdef Entry a = first[0], b = second[0]
    cdef uint64_t allowed = 1 ^ (holds(members, a.row, b.item) | holds(members, b.row, a.item))
    cdef int32_t change = (a.item ^ b.item) & -<int32_t>allowed
    toggle(members, a.row, a.item, allowed)
    toggle(members, a.row, b.item, allowed)
    toggle(members, b.row, b.item, allowed)
    toggle(members, b.row, a.item, allowed)
    first.item, second.item = a.item ^ change, b.item ^ change
    return allowed


cdef int64_t run_batch(Members *members, Entry *entries, uint64_t n_entries, uint64_t clock) noexcept nogil:
    cdef Entry *firsts[BATCH]
    cdef Entry *seconds[BATCH]
    cdef uint64_t draw
    cdef int64_t swapped = 0
    cdef int step
    for step in range(BATCH):
        draw = scrambled(clock + step)
        firsts[step] = entries + ((draw >> 32) * n_entries >> 32)
        seconds[step] = entries + (<uint32_t>draw * n_entries >> 32)
        prefetch(firsts[step])
        prefetch(seconds[step])
    if n_entries > 100_000:  # the bits and keys of fewer entries stay in cache
        for step in range(BATCH):
            fetch(members, firsts[step].row, seconds[step].item)
            fetch(members, seconds[step].row, firsts[step].item)
            fetch(members, firsts[step].row, firsts[step].item)
            fetch(members, seconds[step].row, seconds[step].item)
    for step in range(BATCH):
        swapped += try_swap(members, firsts[step], seconds[step])
    return swapped


cdef Members members_of(uint64_t[:, ::1] bits, uint64_t[::1] keys) noexcept:
    return Members(&bits[0, 0], bits.shape[1], &keys[0], keys.shape[0] - 1)


def membership(
    const int32_t[:, ::1] entries not None, Py_ssize_t n_rows, Py_ssize_t words,
    const int32_t[::1] stop not None,
):
    """The `bits` and `keys` of distinct (row, item) entries; the first 64 * words items get bits."""
    n_keys = int(np.count_nonzero(np.asarray(entries)[:, 1] >= 64 * words))
    bits, keys = np.zeros((n_rows, words), np.uint64), np.zeros(2 ** (3 * n_keys).bit_length(), np.uint64)
    cdef Members members = members_of(bits, keys)
    cdef Py_ssize_t at
    with nogil:
        for at in range(entries.shape[0]):
            if stopped(&stop[0]):
                break
            toggle(&members, entries[at, 0], entries[at, 1], 1)
    return bits, keys


def walk(
    int32_t[:, ::1] entries not None, uint64_t[:, ::1] bits not None, uint64_t[::1] keys not None,
    int64_t steps, uint64_t seed, const int32_t[::1] stop not None,
):
    """Try at least `steps` swaps, in place, and return the share of them that was made.

    A swap that would repeat an item is refused but counts as a step; retrying it would favour some data.
    """
    cdef Members members = members_of(bits, keys)
    cdef int64_t done = 0, swapped = 0
    with nogil:
        while done < steps and entries.shape[0] and not stopped(&stop[0]):
            swapped += run_batch(&members, <Entry *>&entries[0, 0], entries.shape[0], seed + done)
            done += BATCH
    return <double>swapped / max(done, 1)
