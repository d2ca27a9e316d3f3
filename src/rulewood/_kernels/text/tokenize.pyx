"""Delimited text to cells, with CSV's quoting.

pyarrow's parser will not do: it refuses the ragged lines of baskets, knows no line numbers on threads, and
lets an unclosed quote in the last column swallow the rest of the file.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.text.characters cimport CR, END_OF_DOS_FILE, LF, QUOTE, SPACE, TAB
from rulewood._kernels.text.words cimport load_word

cdef enum:
    PADS = 1
    ENDS_CELL = 2
    ENDS_LINE = 4

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL


cdef struct Scanner:
    const uint8_t *data
    Py_ssize_t size
    uint8_t sep
    uint8_t roles[256]


cdef Scanner scanner(const uint8_t[::1] data, uint8_t sep) noexcept nogil:
    cdef Scanner scan
    scan.data, scan.size, scan.sep = &data[0], data.shape[0], sep
    memset(scan.roles, 0, 256)
    scan.roles[0] = scan.roles[TAB] = scan.roles[SPACE] = scan.roles[END_OF_DOS_FILE] = PADS
    scan.roles[sep] = ENDS_CELL
    if sep == SPACE:  # any run of blanks separates
        scan.roles[SPACE] = scan.roles[TAB] = PADS | ENDS_CELL
    scan.roles[LF] = scan.roles[CR] = ENDS_CELL | ENDS_LINE
    return scan


cdef inline Py_ssize_t next_quote(const Scanner *scan, Py_ssize_t at) noexcept nogil:
    cdef const uint8_t *found = <const uint8_t *>memchr(scan.data + at, QUOTE, scan.size - at)
    return scan.size if found == NULL else found - scan.data


cdef inline bint starts_cell(const Scanner *scan, Py_ssize_t at) noexcept nogil:
    while at > 0 and scan.roles[scan.data[at - 1]] == PADS:
        at -= 1
    return at == 0 or scan.roles[scan.data[at - 1]] & ENDS_CELL


cdef inline Py_ssize_t closing_quote(const Scanner *scan, Py_ssize_t opening) noexcept nogil:
    """Its position, or the size of the data if the quote stays open."""
    cdef Py_ssize_t at = next_quote(scan, opening + 1)
    while at + 1 < scan.size and scan.data[at + 1] == QUOTE:
        at = next_quote(scan, at + 2)
    return at


cdef int32_t count_lines(const uint8_t *data, Py_ssize_t size) noexcept nogil:
    cdef int32_t lines = 0
    cdef Py_ssize_t start, i
    cdef uint8_t few  # counts of one byte fill the vectors
    for start in range(0, size - 1, 240):
        few = 0
        for i in range(start, min(start + 240, size - 1)):
            few += (data[i] == LF) | ((data[i] == CR) & (data[i + 1] != LF))
        lines += few
    return lines + (size > 0 and (data[size - 1] == LF or data[size - 1] == CR))


def whole_records(const uint8_t[::1] data not None, uint8_t sep):
    """The bytes and the lines taken by the records that certainly end within `data`."""
    cdef Scanner scan = scanner(data, sep)
    cdef Py_ssize_t at = 0, end = 0, quote, i
    cdef int32_t lines
    with nogil:
        if scan.size and scan.data[scan.size - 1] == CR:  # its line feed may be still to come
            scan.size -= 1
        while at < scan.size:
            quote = next_quote(&scan, at)
            for i in range(quote, at, -1):
                if scan.roles[scan.data[i - 1]] & ENDS_LINE:
                    end = i
                    break
            if quote < scan.size and starts_cell(&scan, quote):
                quote = closing_quote(&scan, quote)
            at = quote + 1
        lines = count_lines(scan.data, end)
    return end, lines


cdef inline Py_ssize_t copy_plain(const Scanner *scan, Py_ssize_t at, uint8_t *out) noexcept nogil:
    """Copies up to the end of the cell, eight bytes at a time; gives the length."""
    cdef Py_ssize_t start = at
    cdef uint64_t word, apart, suspects
    while at + 8 <= scan.size:
        word = load_word(scan.data + at, 8)
        memcpy(out + (at - start), scan.data + at, 8)
        # The lowest bit marks the first byte that is the separator, or no higher than a carriage return.
        apart = word ^ (EACH_BYTE * scan.sep)
        suspects = ((apart - EACH_BYTE) & ~apart | (word - EACH_BYTE * (CR + 1)) & ~word) & (EACH_BYTE << 7)
        if suspects == 0:
            at += 8
            continue
        at += lowest_bit(suspects) >> 3
        if scan.roles[scan.data[at]] & ENDS_CELL:
            return at - start
        at += 1
    while not scan.roles[scan.data[at]] & ENDS_CELL:
        out[at - start] = scan.data[at]
        at += 1
    return at - start


cdef inline Py_ssize_t copy_quoted(const uint8_t *inside, Py_ssize_t size, uint8_t *out) noexcept nogil:
    cdef Py_ssize_t at = 0, length = 0
    while at < size:
        out[length] = inside[at]
        length += 1
        at += 1 + (inside[at] == QUOTE)
    return length


def split(
    const uint8_t[::1] data not None,
    uint8_t sep,
    uint8_t[::1] text not None,
    int32_t[::1] cell_offsets not None,
    int32_t[::1] record_offsets not None,
    int32_t[::1] lines not None,
    bint keep_blank=False,
):
    """Fills the buffers of an Arrow list of strings, and the line (from 0) where each record starts.

    `data` must end with a line end, and each output needs one more place than it has bytes.
    Padding outside quotes is dropped, and so are records without any text, unless `keep_blank`. Gives the
    number of records, and the line of the first quote that is not closed at the end of its cell, or -1.
    """
    cdef Scanner scan = scanner(data, sep)
    cdef const uint8_t *source = scan.data
    cdef uint8_t *out = &text[0]
    cdef Py_ssize_t at = 0, used = 0, cells = 0, records = 0, floor, closing, length
    cdef int32_t line = 0, bad_line = -1
    cdef bint quoted
    if scan.size and not scan.roles[source[scan.size - 1]] & ENDS_LINE:
        raise ValueError("the data must end with a line end")
    cell_offsets[0] = record_offsets[0] = lines[0] = 0
    with nogil:
        while at < scan.size:
            while scan.roles[source[at]] & PADS:
                at += 1
            quoted = source[at] == QUOTE
            if quoted:
                closing = closing_quote(&scan, at)
                if closing == scan.size:
                    bad_line = line if bad_line < 0 else bad_line
                    break
                used += copy_quoted(source + at + 1, closing - at - 1, out + used)
                length, at = closing - at, closing + 1
                while scan.roles[source[at]] == PADS:
                    at += 1
                if bad_line < 0 and not scan.roles[source[at]] & ENDS_CELL:
                    bad_line = line
                line += count_lines(source + closing - length, length)
            floor = used
            length = copy_plain(&scan, at, out + used)
            at += length
            used += length
            while used > floor and scan.roles[out[used - 1]] & PADS:
                used -= 1
            if length or quoted or sep != SPACE:
                cells += 1
                cell_offsets[cells] = <int32_t>used
            at += 1
            if scan.roles[source[at - 1]] & ENDS_LINE:
                at += at < scan.size and source[at - 1] == CR and source[at] == LF
                line += 1
                if keep_blank or used > cell_offsets[record_offsets[records]]:
                    records += 1
                    record_offsets[records] = <int32_t>cells
                cells = record_offsets[records]
                lines[records] = line
    return records, bad_line
