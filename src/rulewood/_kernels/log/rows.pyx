"""Passes over a batch of a log's rows."""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.scramble cimport scrambled
from rulewood._kernels.text.words cimport load_word


def mark_changes(const uint8_t[::1] data not None, const int32_t[::1] offsets not None, uint8_t[::1] changed not None):
    """Sets `changed[row]` where the text of a row differs from that of the row before."""
    cdef Py_ssize_t row, start, before, length, size = data.shape[0]
    cdef const uint8_t *text = &data[0]
    cdef uint64_t difference
    with nogil:
        for row in range(1, changed.shape[0]):
            start = offsets[row]
            length = offsets[row + 1] - start
            if length != start - offsets[row - 1]:
                changed[row] = 1
            elif length < 8:
                before = start - length
                difference = load_word(text + start, size - start) ^ load_word(text + before, size - before)
                changed[row] |= difference & ((<uint64_t>1 << (8 * length)) - 1) != 0
            elif length <= 16:
                difference = load_word(text + start, 8) ^ load_word(text + start - length, 8)
                difference |= load_word(text + start + length - 8, 8) ^ load_word(text + start - 8, 8)
                changed[row] |= difference != 0
            else:
                changed[row] |= memcmp(text + start, text + start - length, length) != 0


def choose_values(const int32_t[::1] owners not None, const int32_t[::1] codes not None, int32_t[::1] chosen not None):
    """Gives each owner the first of its codes that is not -1. Returns the first row with another, or -1."""
    cdef Py_ssize_t row, clash = -1
    cdef int32_t held
    with nogil:
        for row in range(codes.shape[0]):
            if row + 16 < codes.shape[0] and owners[row + 16] >= 0:
                prefetch(&chosen[owners[row + 16]])
            if owners[row] | codes[row] < 0:
                continue
            held = chosen[owners[row]]
            if (held != codes[row]) & (held >= 0):
                clash = row
                break
            chosen[owners[row]] = codes[row]
    return clash


cdef inline uint64_t digits_class(const uint8_t *digits, Py_ssize_t length) noexcept nogil:
    """What typing can tell apart in a run of digits: its length, a leading zero, and the limits that it passes."""
    cdef int value, limits = 0
    if length <= 2:
        value = digits[0] - 48 if length == 1 else 10 * (digits[0] - 48) + digits[1] - 48
        limits = (value > 0) + (value > 12) + (value > 23) + (value > 31) + (value > 59)
    elif length == 19:
        limits = memcmp(digits, b"9223372036854775807", 19) > 0
    return (length * 8 + limits) * 2 + (digits[0] == 48)


def shapes(const uint8_t[::1] data not None, const int32_t[::1] offsets not None, uint64_t[::1] hashes not None):
    """A hash of each text in which a run of digits counts only by its class, so that 14:05 and 16:07 agree."""
    cdef Py_ssize_t row, at, start, end
    cdef uint64_t state
    with nogil:
        for row in range(hashes.shape[0]):
            at, end, state = offsets[row], offsets[row + 1], 0
            while at < end:
                start = at
                while at < end and 48 <= data[at] <= 57:
                    at += 1
                if at > start:
                    state = scrambled(state + 256 + digits_class(&data[start], at - start))
                else:
                    state = scrambled(state + data[at])
                    at += 1
            hashes[row] = state
