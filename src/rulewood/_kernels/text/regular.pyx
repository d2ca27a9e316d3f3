"""A shortcut past the tokenizer for regular lines: each has as many cells, and quotes only around whole cells.

Separators are found 64 bytes at a time, as in simdjson, and only the wanted cells are copied.
"""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.text.characters cimport CR, END_OF_DOS_FILE, LF, QUOTE, SPACE, TAB
from rulewood._kernels.text.words cimport load_word

cdef enum:
    TILE = 2048
    STRIDE = 16  # a short cell is copied as this many bytes, with no branch on its length


cdef struct Census:
    Py_ssize_t cells
    Py_ssize_t lines
    Py_ssize_t quotes
    Py_ssize_t lone_returns


cdef inline uint64_t packed(const uint8_t *flags) noexcept nogil:
    """64 bytes of 0 or 1 as bits."""
    cdef uint64_t bits = 0
    cdef int word
    for word in range(8):
        bits |= (load_word(flags + 8 * word, 8) * 0x0102040810204080ULL) >> 56 << (8 * word)
    return bits


cdef inline uint64_t running_parity(uint64_t bits) noexcept nogil:
    cdef int step
    for step in range(6):
        bits ^= bits << (1 << step)
    return bits


cdef Census take_census(const uint8_t *data, Py_ssize_t size, uint8_t sep) noexcept nogil:
    """`cells` counts separators inside quotes too. The last byte is a line feed."""
    cdef Census census = Census(1, 1, 0, 0)
    cdef Py_ssize_t start = 0, at
    cdef uint8_t separators, lines, quotes, lone_returns
    while start < size - 1:
        separators = lines = quotes = lone_returns = 0
        # Compilers vectorise this, and counts of one byte fill the vectors.
        for at in range(start, min(start + 240, size - 1)):
            separators += data[at] == sep
            lines += data[at] == LF
            quotes += data[at] == QUOTE
            lone_returns += (data[at] == CR) & (data[at + 1] != LF)
        census.cells += separators + lines
        census.lines += lines
        census.quotes += quotes
        census.lone_returns += lone_returns
        start += 240
    return census


cdef Py_ssize_t find_cell_ends(
    const uint8_t *data, Py_ssize_t size, uint8_t sep, bint has_quotes, int32_t *ends
) noexcept nogil:
    """Writes the position of each separator and line feed outside quotes, and gives their number."""
    cdef uint8_t breaks[TILE]
    cdef uint8_t quotes[TILE]
    cdef const uint8_t *tile
    cdef uint64_t bits, inside = 0
    cdef Py_ssize_t start = 0, length, at, word, count = 0
    while start < size:
        tile, length = data + start, min(TILE, size - start)
        if length < TILE:
            memset(breaks, 0, TILE)
            memset(quotes, 0, TILE)
        for at in range(length):
            breaks[at] = (tile[at] == sep) | (tile[at] == LF)
        for at in range(length if has_quotes else 0):
            quotes[at] = tile[at] == QUOTE
        for word in range((length + 63) // 64):
            bits = packed(breaks + 64 * word)
            if has_quotes:
                inside = running_parity(packed(quotes + 64 * word)) ^ (0 - (inside >> 63))
                bits &= ~inside
            while bits:
                ends[count] = <int32_t>(start + 64 * word + lowest_bit(bits))
                count += 1
                bits &= bits - 1
        start += length
    return count


cdef bint is_regular(const uint8_t *data, const int32_t *ends, Census census, Py_ssize_t width) noexcept nogil:
    """`ends[-1]` is -1."""
    cdef Py_ssize_t at, start, end, quoted = 0
    if census.lone_returns or census.cells != census.lines * width:
        return False
    for at in range(census.lines):
        if data[ends[at * width + width - 1]] != LF:
            return False
    for at in range(census.cells if census.quotes else 0):
        start, end = ends[at - 1] + 1, ends[at]
        if data[start] == QUOTE:
            end -= data[end - 1] == CR
            quoted += end - start >= 2 and data[end - 1] == QUOTE
    return 2 * quoted == census.quotes


cdef inline bint is_padding(uint8_t byte) noexcept nogil:
    return byte == SPACE or byte == TAB or byte == CR or byte == 0 or byte == END_OF_DOS_FILE


cdef Py_ssize_t copy_column(
    const uint8_t *data,
    Py_ssize_t size,
    const int32_t *ends,
    Py_ssize_t width,
    Py_ssize_t n_lines,
    uint8_t *out,
    int32_t *offsets,
) noexcept nogil:
    """Appends the cells that end at every `width`th of `ends`. Gives how many are empty."""
    cdef Py_ssize_t line, start, end, used = offsets[0], n_empty = 0
    for line in range(n_lines):
        start, end = ends[line * width - 1] + 1, ends[line * width]
        if start < end and ((data[start] <= QUOTE) | (data[end - 1] <= QUOTE)):
            while start < end and is_padding(data[end - 1]):
                end -= 1
            while start < end and is_padding(data[start]):
                start += 1
            if start < end and data[start] == QUOTE:
                start, end = start + 1, end - 1
        if end - start <= STRIDE and start + STRIDE <= size:
            memcpy(out + used, data + start, STRIDE)
        else:
            memcpy(out + used, data + start, end - start)
        n_empty += start == end
        used += end - start
        offsets[line + 1] = <int32_t>used
    return n_empty


def columns(
    const uint8_t[::1] data not None,
    uint8_t sep,
    Py_ssize_t least,
    Py_ssize_t most,
    const int32_t[::1] positions not None,
):
    """What `gather.columns` gives for the tokenized lines, if they are regular with `least` to `most` cells.

    Otherwise None. So too if a line has nothing in the wanted cells, as it may be blank.
    """
    cdef Py_ssize_t size = data.shape[0], n_columns = positions.shape[0], width, column, n_empty = 0
    cdef int64_t room = np.bincount(positions).max(initial=0) * <int64_t>size
    if not (size and n_columns) or data[size - 1] != LF or sep == SPACE or sep == LF or sep == CR or room > INT32_MAX:
        return None
    cdef Census census
    cdef bint regular
    with nogil:
        census = take_census(&data[0], size, sep)
    cdef int32_t[::1] ends = np.empty(census.cells + 1, np.int32)
    ends[0] = -1
    with nogil:
        census.cells = find_cell_ends(&data[0], size, sep, census.quotes > 0, &ends[1])
        width = census.cells // census.lines
        regular = max(least, 1) <= width <= most and is_regular(&data[0], &ends[1], census, width)
    if not regular or np.max(positions) >= width:
        return None
    offsets, text = np.empty(census.lines * n_columns + 1, np.int32), np.empty(room + STRIDE, np.uint8)
    cdef int32_t[::1] bounds = offsets
    cdef uint8_t[::1] out = text
    cdef int32_t *first
    cdef int32_t *starts
    bounds[0] = 0
    with nogil:
        for column in range(n_columns):
            first, starts = &ends[1 + positions[column]], &bounds[column * census.lines]
            n_empty += copy_column(&data[0], size, first, width, census.lines, &out[0], starts)
    validity, used = None, bounds[census.lines * n_columns]
    if n_empty:
        filled = offsets[1:] > offsets[:census.lines * n_columns]
        if not filled.reshape(n_columns, -1).any(axis=0).all():
            return None
        validity = np.packbits(filled, bitorder="little")
    return validity, offsets, text[:used] if 2 * used > room else text[:used].copy()
