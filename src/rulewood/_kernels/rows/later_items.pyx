"""The distinct items in a window of later transactions, in time that grows with the answer and not the window."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t


def later_items(
    const int64_t[::1] offsets not None,
    const int32_t[::1] codes not None,
    const double[::1] values,
    const int64_t[::1] starts not None,
    const int64_t[::1] stops not None,
    const uint8_t[::1] is_bought not None,
    bint new_only,
    Py_ssize_t first,
    Py_ssize_t last,
    int64_t[::1] sizes not None,
    uint8_t[::1] occurs not None,
    const int64_t[::1] targets,
    int32_t[::1] out_codes,
    double[::1] out_values,
    const int32_t[::1] stop not None,
):
    """For each row p of `first:last`, the items of the rows `starts[p]:stops[p]`, which lie within `p + 1:last`.

    With no `targets` it notes their number in `sizes[p]`, and each item in `occurs`. Otherwise it writes
    them from `targets[p]` on, each with the sum of its values.
    """
    cdef Py_ssize_t head = is_bought.shape[0], row, listed = last, base = offsets[first], entry, end, at
    cdef bint writing = targets is not None, summing = out_values is not None
    cdef int32_t item
    cdef double total
    # Going back in time, a move-to-front list keeps the items in the order of their next entries.
    cdef int32_t[::1] after = np.full(head + 1, head, np.int32), before = np.full(head + 1, head, np.int32)
    cdef int64_t[::1] next_entry = np.full(head + 1, offsets[last], np.int64)
    cdef int64_t[::1] holder = np.full(head, -1, np.int64)
    cdef int64_t[::1] following = np.empty(offsets[last] - base if summing else 0, np.int64)
    with nogil:
        for row in range(last - 1, first - 1, -1):
            if stop[0]:
                break
            for entry in range(offsets[listed] - 1, offsets[starts[row]] - 1, -1):
                item = codes[entry]
                if not is_bought[item]:
                    continue
                if next_entry[item] < offsets[last]:
                    after[before[item]], before[after[item]] = after[item], before[item]
                after[item], before[item] = after[head], <int32_t>head
                before[after[head]] = item
                after[head] = item
                if summing:
                    following[entry - base] = next_entry[item]
                next_entry[item] = entry
            listed = starts[row]
            if new_only:
                for entry in range(offsets[row], offsets[row + 1]):
                    holder[codes[entry]] = row
            item, end, at = after[head], offsets[stops[row]], targets[row] if writing else 0
            while next_entry[item] < end:
                if holder[item] != row:
                    if writing:
                        out_codes[at] = item
                    elif not occurs[item]:
                        occurs[item] = 1
                    if summing:
                        total, entry = 0, next_entry[item]
                        while entry < end:
                            total += values[entry]
                            entry = following[entry - base]
                        out_values[at] = total
                    at += 1
                item = after[item]
            if not writing:
                sizes[row] = at
