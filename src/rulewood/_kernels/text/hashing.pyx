"""Hashes that spread ids evenly over partitions. Each call folds one more column into `hashes`."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from rulewood._kernels.scramble cimport scrambled


def fold_integers(const int64_t[::1] values not None, uint64_t[::1] hashes not None):
    cdef Py_ssize_t row
    with nogil:
        for row in range(hashes.shape[0]):
            hashes[row] = scrambled(hashes[row] + <uint64_t>values[row])


def fold_texts(
    const uint8_t[::1] data not None, const int64_t[::1] offsets not None, uint64_t[::1] hashes not None
):
    cdef Py_ssize_t row, at
    cdef uint64_t state
    with nogil:
        for row in range(hashes.shape[0]):
            state = hashes[row]
            for at in range(offsets[row], offsets[row + 1]):
                state = (state ^ data[at]) * 0x100000001B3ULL  # FNV-1a
            hashes[row] = scrambled(state)
