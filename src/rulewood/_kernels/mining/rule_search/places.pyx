"""Hands out the places of a ranked list under caps."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def give_places(const int32_t[:, ::1] groups not None, const int64_t[::1] caps not None):
    """Each column in turn takes a place in its group of every row, unless one already has that row's cap.

    Groups are numbered below the number of columns. Returns each column's place in the first row's group,
    from 1, or 0 for none.
    """
    places = np.zeros(groups.shape[1], np.int64)
    cdef int64_t[::1] out = places
    cdef int64_t[:, ::1] taken = np.zeros((groups.shape[0], groups.shape[1]), np.int64)
    cdef Py_ssize_t column, row
    with nogil:
        for column in range(groups.shape[1]):
            for row in range(groups.shape[0]):
                if taken[row, groups[row, column]] == caps[row]:
                    break
            else:
                for row in range(groups.shape[0]):
                    taken[row, groups[row, column]] += 1
                out[column] = taken[0, groups[0, column]]
    return places
