"""Passes over a batch of a log's rows."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.scramble cimport scrambled
from rulewood._kernels.text.words cimport load_word

cdef enum:
    SEVERAL = -2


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


def is_clean(const uint8_t[::1] data not None, const int32_t[::1] offsets not None):
    """Whether all texts are ASCII, and none starts or ends with a blank."""
    cdef Py_ssize_t at, n = offsets.shape[0] - 1
    cdef uint8_t every = 0
    cdef bint padded = False
    with nogil:
        for at in range(offsets[0], offsets[n]):
            every |= data[at]
        for at in range(n):
            if offsets[at + 1] > offsets[at]:
                padded |= (data[offsets[at]] <= 32) | (data[offsets[at + 1] - 1] <= 32)
    return every < 128 and not padded


def agree(const int32_t[::1] owners not None, const int32_t[::1] codes not None, int32_t[::1] chosen not None):
    """Gives each owner the code of its rows, or -2 if they have several. `chosen` starts as -1, which is no code."""
    cdef Py_ssize_t row
    cdef int32_t held
    with nogil:
        for row in range(codes.shape[0]):
            if row + 16 < codes.shape[0]:
                prefetch(&chosen[owners[row + 16]])
            held = chosen[owners[row]]
            if codes[row] != -1:
                chosen[owners[row]] = codes[row] if (held == -1) | (held == codes[row]) else SEVERAL


def tally_rows(
    const int32_t[::1] owners not None,
    const int32_t[::1] files not None,
    const int32_t[::1] lengths,
    const int32_t[::1] codes not None,
    const uint64_t[::1] values,
    const uint8_t[::1] wanted not None,
    uint64_t[:, ::1] tallies not None,
):
    """For each wanted owner of runs: its first file; the number of its rows there, and the sum of their
    hashes; those two for all of its files; and the XOR of all the hashes. `tallies` starts as 0."""
    cdef Py_ssize_t run, row, start, stop = 0
    cdef uint64_t hashed
    cdef uint64_t *tally
    with nogil:
        for run in range(owners.shape[0]):
            if run + 16 < owners.shape[0]:
                prefetch(&tallies[owners[run + 16], 0])
            start, stop = stop, stop + (1 if lengths is None else lengths[run])
            if not wanted[owners[run]]:
                continue
            tally = &tallies[owners[run], 0]
            if tally[1] == 0:
                tally[0] = files[run]
            for row in range(start, stop):
                hashed = scrambled(scrambled(<uint32_t>codes[row]) + (0 if values is None else values[row]))
                if tally[0] == <uint64_t>files[run]:
                    tally[1] += 1
                    tally[2] += hashed
                tally[3] += 1
                tally[4] += hashed
                tally[5] ^= hashed


def fold_integers(const int64_t[::1] values not None, uint64_t[::1] hashes not None):
    """Folds one more column into `hashes`."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(hashes.shape[0]):
            hashes[row] = scrambled(hashes[row] + <uint64_t>values[row])


def fold_texts(
    const uint8_t[::1] data not None, const int32_t[::1] offsets not None, uint64_t[::1] hashes not None, bint loosely
):
    """As `fold_integers`, for which an integer's text counts as that integer. `loosely` cuts each to its gist."""
    cdef Py_ssize_t row, length
    cdef const uint8_t *text
    with nogil:
        for row in range(hashes.shape[0]):
            text, length = &data[0] + offsets[row], offsets[row + 1] - offsets[row]
            hashes[row] = scrambled(hashes[row] + as_number(text, gist(text, length) if loosely else length))


cdef inline bint is_digit(uint8_t letter) noexcept nogil:
    return <uint8_t>(letter - 48) < 10


cdef inline uint64_t as_number(const uint8_t *text, Py_ssize_t length) noexcept nogil:
    """The integer that the text spells in the plainest way, or else its FNV-1a hash."""
    cdef Py_ssize_t first = length > 1 and text[0] == c"-", at = first
    cdef uint64_t number = 0
    if length - first <= 19 and (length == 1 or (length and text[first] != c"0")):
        while at < length and is_digit(text[at]):
            number = 10 * number + text[at] - 48
            at += 1
        if at == length:
            return 0 - number if first else number
    number = 0xCBF29CE484222325ULL
    for at in range(length):
        number = (number ^ text[at]) * 0x100000001B3ULL
    return number


cdef inline Py_ssize_t gist(const uint8_t *text, Py_ssize_t length) noexcept nogil:
    """The length without the zeros that end a fraction, as in 2.50, or the time after a date."""
    cdef Py_ssize_t at = length > 0 and text[0] == c"-"
    cdef const uint8_t *colon = <const uint8_t *>memchr(text, c":", length) if length > 10 else NULL
    if colon != NULL and colon - text > 7 and is_digit((colon - 1)[0]):
        at = colon - text - 2 - is_digit((colon - 2)[0])
        return at if text[at] == c" " or text[at] == c"T" else length
    if length == 0 or text[length - 1] != c"0":
        return length
    while at < length and is_digit(text[at]):
        at += 1
    if at == 0 or at == length or text[at] != c".":
        return length
    cdef Py_ssize_t end = at
    for at in range(at + 1, length):
        if not is_digit(text[at]):
            return length
        if text[at] != c"0":
            end = at + 1
    return end
