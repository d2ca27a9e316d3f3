"""Each trip with the distinct items of a window of later trips, in time that grows with the answer, not the window."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


cdef struct Entry:
    int64_t position
    int32_t item


def trips_with_later_items(
    trips,
    const int64_t[::1] starts not None,
    const int64_t[::1] stops not None,
    const int32_t[::1] present_codes not None,
    const int32_t[::1] later_codes not None,
    bint new_only,
    Py_ssize_t first,
    Py_ssize_t last,
    int64_t[::1] ends not None,
    out,
    const int32_t[::1] stop not None,
):
    """Writes the rows `first:last` of `trips` into `out`, from the last to the first, starting at `ends[0]`.

    Row p gets its own items and those of the rows `starts[p]:stops[p]`, which lie within `p + 1:last`, each with the
    sum of its values; it is left empty if `stops[p]` is -1. An item whose later code is negative is never added.
    `ends[1:]` gets where each row ends. With no `out`, only that is done. `out` needs one spare place.
    """
    cdef const int64_t[::1] offsets = trips.sets.offsets
    cdef const int32_t[::1] codes = trips.sets.codes
    cdef const double[::1] values = trips.values
    cdef int32_t[::1] out_codes = None if out is None else out[0]
    cdef double[::1] out_values = None if out is None else out[1]
    cdef bint writing = out is not None, summing = writing and values is not None
    cdef Py_ssize_t base = offsets[first], n_entries = offsets[last] - base, n_items = later_codes.shape[0]
    # Going back in time, entries join the queue at its top and leave the window at its bottom.
    cdef int64_t[::1] queue_memory = np.empty(2 * n_entries + 2, np.int64)
    cdef int64_t[::1] next_entries = np.full(n_items, offsets[last], np.int64)
    cdef int64_t[::1] following = np.empty(n_entries if summing else 0, np.int64)
    cdef int32_t[::1] added_codes = np.array(later_codes)
    cdef Entry *queue = <Entry *>&queue_memory[0]
    cdef int64_t *next_entry = &next_entries[0]
    cdef Py_ssize_t row, listed = last, bottom = 0, top = 0, at = ends[0], entry, end, place, kept
    cdef Entry held
    cdef double total
    with nogil:
        for row in range(last - 1, first - 1, -1):
            if stops[row] >= 0 and not stop[0]:
                for entry in range(offsets[listed] - 1, offsets[starts[row]] - 1, -1):
                    if summing:
                        following[entry - base] = next_entry[codes[entry]]
                    next_entry[codes[entry]] = entry
                    queue[top] = Entry(entry, codes[entry])
                    top += 1
                listed, end = starts[row], offsets[stops[row]]
                while bottom < top and queue[bottom].position >= end:
                    bottom += 1
                # Only an item's nearest entry stays.
                kept = bottom
                for place in range(bottom, top):
                    held = queue[kept] = queue[place]
                    kept += next_entry[held.item] == held.position
                top = kept
                for entry in range(offsets[row], offsets[row + 1]):
                    if writing:
                        out_codes[at] = present_codes[codes[entry]]
                    if summing:
                        out_values[at] = values[entry]
                    if new_only:
                        added_codes[codes[entry]] = -1
                    at += 1
                for place in range(bottom, top):
                    held = queue[place]
                    if writing:
                        out_codes[at] = added_codes[held.item]
                    if summing:
                        total, entry = 0, held.position
                        while entry < end:
                            total += values[entry]
                            entry = following[entry - base]
                        out_values[at] = total
                    at += added_codes[held.item] >= 0
                for entry in range(offsets[row], offsets[row + 1] if new_only else 0):
                    added_codes[codes[entry]] = later_codes[codes[entry]]
            ends[last - row] = at
