"""Delimited text to cells, with CSV's quoting, and the kinds and values of plain cells.

pyarrow's parser will not do: it refuses the ragged lines of baskets, knows no line numbers on threads, and
lets an unclosed quote in the last column swallow the rest of the file.
"""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.text.words cimport load_word


cdef enum:
    TAB = 9
    LF = 10
    CR = 13
    END_OF_DOS_FILE = 26
    SPACE = 32
    QUOTE = 34

cdef enum:
    PADS = 1
    ENDS_CELL = 2
    ENDS_LINE = 4

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL


cdef struct Scanner:
    const uint8_t *data
    Py_ssize_t size
    uint8_t sep
    uint8_t quote
    uint8_t roles[256]


cdef Scanner scanner(const uint8_t[::1] data, uint8_t sep, uint8_t quote) noexcept nogil:
    cdef Scanner scan
    scan.data, scan.size, scan.sep, scan.quote = &data[0], data.shape[0], sep, quote
    memset(scan.roles, 0, 256)
    scan.roles[0] = scan.roles[TAB] = scan.roles[SPACE] = scan.roles[END_OF_DOS_FILE] = PADS
    scan.roles[sep] = ENDS_CELL
    if sep == SPACE:  # any run of blanks separates
        scan.roles[SPACE] = scan.roles[TAB] = PADS | ENDS_CELL
    scan.roles[LF] = scan.roles[CR] = ENDS_CELL | ENDS_LINE
    return scan


cdef inline Py_ssize_t next_quote(const Scanner *scan, Py_ssize_t at) noexcept nogil:
    cdef const uint8_t *found = <const uint8_t *>memchr(scan.data + at, scan.quote, scan.size - at)
    return scan.size if found == NULL else found - scan.data


cdef inline bint starts_cell(const Scanner *scan, Py_ssize_t at) noexcept nogil:
    while at > 0 and scan.roles[scan.data[at - 1]] == PADS:
        at -= 1
    return at == 0 or scan.roles[scan.data[at - 1]] & ENDS_CELL


cdef inline Py_ssize_t closing_quote(const Scanner *scan, Py_ssize_t opening) noexcept nogil:
    """Its position, or the size of the data if the quote stays open."""
    cdef Py_ssize_t at = next_quote(scan, opening + 1)
    while at + 1 < scan.size and scan.data[at + 1] == scan.quote:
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


def whole_records(const uint8_t[::1] data not None, uint8_t sep, uint8_t quote):
    """The bytes and the lines taken by the records that certainly end within `data`."""
    cdef Scanner scan = scanner(data, sep, quote)
    cdef Py_ssize_t at = 0, end = 0, opening, i
    cdef int32_t lines
    with nogil:
        if scan.size and scan.data[scan.size - 1] == CR:  # its line feed may be still to come
            scan.size -= 1
        while at < scan.size:
            opening = next_quote(&scan, at)
            for i in range(opening, at, -1):
                if scan.roles[scan.data[i - 1]] & ENDS_LINE:
                    end = i
                    break
            at = 1 + (closing_quote(&scan, opening) if opening < scan.size and starts_cell(&scan, opening) else opening)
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


cdef inline Py_ssize_t copy_quoted(const uint8_t *inside, Py_ssize_t size, uint8_t quote, uint8_t *out) noexcept nogil:
    cdef Py_ssize_t at = 0, length = 0
    while at < size:
        out[length] = inside[at]
        length += 1
        at += 1 + (inside[at] == quote)
    return length


cdef inline bint is_na(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    """R writes the text NA in quotes, and a missing value without. A space after the first keeps them apart."""
    return size == 2 and text[0] == c"N" and text[1] == c"A"


def split(
    const uint8_t[::1] data not None,
    uint8_t sep,
    uint8_t quote,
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
    cdef Scanner scan = scanner(data, sep, quote)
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
            quoted = source[at] == quote
            if quoted:
                closing = closing_quote(&scan, at)
                if closing == scan.size:
                    bad_line = line if bad_line < 0 else bad_line
                    break
                used += copy_quoted(source + at + 1, closing - at - 1, quote, out + used)
                if is_na(source + at + 1, closing - at - 1):
                    out[used] = SPACE
                    used += 1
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


cdef enum:
    # A short cell is copied as this many bytes, which takes one instruction and no branch on its length.
    STRIDE = 16


def gather_columns(
    const uint8_t[::1] text not None,
    const int32_t[::1] cell_offsets not None,
    const int32_t[::1] record_offsets not None,
    const int32_t[::1] positions not None,
):
    """The validity, offsets and text of one Arrow array. A cell that is empty, or past its record, is null."""
    cdef Py_ssize_t n_records = record_offsets.shape[0] - 1, column, record, at = 0
    cdef Py_ssize_t cell, start, length, used = 0, readable = text.shape[0]
    cdef int64_t most = np.bincount(positions).max(initial=0) * <int64_t>cell_offsets[record_offsets[n_records]]
    if most > INT32_MAX:
        raise OverflowError("the columns hold too much text")
    offsets, gathered = np.empty(n_records * positions.shape[0] + 1, np.int32), np.empty(most + STRIDE, np.uint8)
    cdef int32_t[::1] ends = offsets
    cdef uint8_t[::1] out = gathered
    cdef const uint8_t *source = &text[0]
    cdef uint8_t *target = &out[0]
    cdef int32_t position
    cdef bint has_nulls = False
    ends[0] = 0
    with nogil:
        for column in range(positions.shape[0]):
            position = positions[column]
            for record in range(n_records):
                cell, length = record_offsets[record] + position, 0
                if cell < record_offsets[record + 1]:
                    start = cell_offsets[cell]
                    length = cell_offsets[cell + 1] - start
                    if length <= STRIDE and start + STRIDE <= readable:
                        memcpy(target + used, source + start, STRIDE)
                    else:
                        memcpy(target + used, source + start, length)
                has_nulls |= length == 0
                used += length
                at += 1
                ends[at] = <int32_t>used
    validity = np.packbits(offsets[1:] > offsets[:at], bitorder="little") if has_nulls else None
    # A column that is kept should not hold on to the room of those that were not wanted.
    return validity, offsets, gathered[:used] if 2 * used > most else gathered[:used].copy()


# A shortcut past the tokenizer for regular lines: each has as many cells, and quotes only around whole cells.
#
# Separators are found 64 bytes at a time, as in simdjson, and only the wanted cells are copied.
cdef enum:
    TILE = 2048


cdef struct Census:
    Py_ssize_t cells
    Py_ssize_t lines
    Py_ssize_t quotes
    Py_ssize_t lone_returns
    bint ascii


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
    cdef Census census = Census(1, 1, 0, 0, True)
    cdef Py_ssize_t start = 0, at
    cdef uint8_t separators, lines, quotes, lone_returns, bits = 0
    while start < size - 1:
        separators = lines = quotes = lone_returns = 0
        # Compilers vectorise this, and counts of one byte fill the vectors.
        for at in range(start, min(start + 240, size - 1)):
            separators += data[at] == sep
            lines += data[at] == LF
            quotes += data[at] == QUOTE
            lone_returns += (data[at] == CR) & (data[at + 1] != LF)
            bits |= data[at]
        census.cells += separators + lines
        census.lines += lines
        census.quotes += quotes
        census.lone_returns += lone_returns
        start += 240
    census.ascii = bits < 128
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
                if is_na(data + start, end - start):
                    memcpy(out + used, b"NA ", 3)
                    used += 3
                    offsets[line + 1] = <int32_t>used
                    continue
        if end - start <= STRIDE and start + STRIDE <= size:
            memcpy(out + used, data + start, STRIDE)
        else:
            memcpy(out + used, data + start, end - start)
        n_empty += start == end
        used += end - start
        offsets[line + 1] = <int32_t>used
    return n_empty


def regular_columns(
    const uint8_t[::1] data not None,
    uint8_t sep,
    Py_ssize_t least,
    Py_ssize_t most,
    const int32_t[::1] positions not None,
):
    """What `gather_columns` gives for the tokenized lines, if they are regular with `least` to `most` cells.

    Otherwise None. So too if a line has nothing in the wanted cells, as it may be blank. Raises if the
    data is not UTF-8.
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
    if not census.ascii:
        str(data.base, "utf-8")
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


# The kinds of cell that need no closer look. _io/spellings.py has the same bits, and describes them.
cdef enum:
    IF_POINT = 1
    IF_COMMA = 2
    HAS_POINT = 4
    HAS_COMMA = 8
    IS_FLOAT = 16
    IS_DATE = 32
    HAS_TIME = 64
    HAS_ZONE = 128
    NANOSECONDS = 256
    IS_WORD = 512
    NOT_PLAIN = 1024


cdef inline Py_ssize_t skip_digits(const uint8_t *text, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    while at < size and <uint8_t>(text[at] - 48) < 10:
        at += 1
    return at


cdef inline bint is_exponent(const uint8_t *text, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    if text[at] | 32 != c'e' or at + 1 == size:
        return False
    at += 1 + (text[at + 1] == c'-' or text[at + 1] == c'+')
    return 0 < size - at <= 3 and skip_digits(text, at, size) == size


cdef inline int two_digits(const uint8_t *text) noexcept nogil:
    """Their value, or one that is too large for any part of a date."""
    cdef uint8_t tens = text[0] - 48, ones = text[1] - 48
    return 10 * tens + ones if tens < 10 and ones < 10 else 100


cdef inline int32_t iso_date_kind(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    """For text that starts with four digits and a dash, and has at least ten bytes."""
    cdef int year = 100 * two_digits(text) + two_digits(text + 2)
    cdef int month = two_digits(text + 5), day = two_digits(text + 8), last = 30 + (month + month // 8) % 2
    cdef int32_t kind = IS_DATE | HAS_TIME
    cdef Py_ssize_t at = 16
    if month == 2:
        last = 28 + (year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    if not (year and text[7] == c"-" and 1 <= month <= 12 and 1 <= day <= last):
        return NOT_PLAIN
    if size == 10:
        return IS_DATE
    if size < 16 or text[10] not in b"T " or text[13] != c":":
        return NOT_PLAIN
    if two_digits(text + 11) > 23 or two_digits(text + 14) > 59:
        return NOT_PLAIN
    if size >= 19 and text[16] == c":" and two_digits(text + 17) < 60:
        at = skip_digits(text, 20, size) if size > 20 and text[19] == c"." else 19
        if at == 20 or at > 29:
            return NOT_PLAIN
        kind |= NANOSECONDS * (at > 26)
    if at == size:
        return kind
    if size - at == 1 and text[at] == c"Z":
        return kind | HAS_ZONE
    if text[at] in b"+-" and (size - at == 3 or size - at == 5 or (size - at == 6 and text[at + 3] == c":")):
        if two_digits(text + at + 1) < 24 and two_digits(text + size - 2) < 60:
            return kind | HAS_ZONE
    return NOT_PLAIN


cdef inline bint is_word(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    """For text that starts with a letter. NA, null, inf, "Jan 3 2024" and "USD 5" are none."""
    cdef uint8_t first = text[0] | 32, second = text[size > 1] | 32, unusual = 0, digits = 0
    cdef Py_ssize_t at
    if size <= 8 and (first == c"i" and second == c"n" or first == c"n" and (size > 2 or second == c"a")):
        return False
    for at in range(size):
        unusual |= <uint8_t>(text[at] - 32) > 94
        digits |= <uint8_t>(text[at] - 48) < 10
    return not (unusual or text[size - 1] in b" -" or (digits and <uint8_t>(text[1] - 48) > 9))


cdef inline int32_t plain_kind(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    if size == 0:
        return NOT_PLAIN
    if <uint8_t>((text[0] | 32) - 97) < 26 and is_word(text, size):
        return IS_WORD
    cdef Py_ssize_t start = text[0] == c"-", at = skip_digits(text, start, size), whole = at - start, end
    if whole > 18 or (whole > 1 and text[start] == c"0"):
        return iso_date_kind(text, size) if at == whole == 4 and size >= 10 and text[4] == c"-" else NOT_PLAIN
    if at == size:
        return IF_POINT | IF_COMMA if whole else NOT_PLAIN
    if text[at] != c"." and text[at] != c",":
        if at == whole == 4 and size >= 10 and text[4] == c"-":
            return iso_date_kind(text, size)
        if whole and is_exponent(text, at, size) or size == start + 3 and memcmp(text + start, b"inf", 3) == 0:
            return IF_POINT | IF_COMMA | IS_FLOAT
        return NOT_PLAIN
    end = skip_digits(text, at + 1, size)
    if end == at + 1 or (end < size and not is_exponent(text, end, size)):
        return NOT_PLAIN
    cdef int32_t kind = IF_POINT | HAS_POINT if text[at] == c"." else IF_COMMA | HAS_COMMA
    if end < size:
        return kind | IS_FLOAT
    # In 1.234 and 1,234 the mark may also set off the thousands.
    return kind | IF_POINT | IF_COMMA if end == at + 4 and 1 <= whole <= 3 and text[start] != c"0" else kind


def plain_kinds(const uint8_t[::1] data not None, const int32_t[::1] offsets not None):
    """The kind of each cell, from the buffers of an Arrow array of text."""
    kinds = np.empty(offsets.shape[0] - 1, np.int32)
    cdef int32_t[::1] out = kinds
    cdef const uint8_t *text = &data[0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = plain_kind(text + offsets[i], offsets[i + 1] - offsets[i])
    return kinds


cdef double[16] POWERS_OF_TEN = [10.0**power for power in range(16)]


def short_numbers(const uint8_t[::1] data not None, const int32_t[::1] offsets not None, bint whole):
    """The values of cells that are plain numbers or empty, or None if one has a letter or over 15 digits.

    So few digits and their power of ten are both exact as floats, so the quotient is rounded correctly.
    """
    values = np.empty(offsets.shape[0] - 1, np.int64)
    cdef int64_t[::1] integers = values
    cdef double[::1] floats = values.view(np.float64)
    cdef Py_ssize_t i, at, start, end, mark
    cdef int64_t digits
    cdef bint negative, short = True
    with nogil:
        for i in range(integers.shape[0]):
            start, end = offsets[i], offsets[i + 1]
            negative = start < end and data[start] == c"-"
            start, digits, mark = start + negative, 0, end - 1
            if end - start > 15:
                short = False
                break
            for at in range(start, end):
                short &= data[at] <= c"9"
                mark = at if data[at] < c"0" else mark
                digits = digits if data[at] < c"0" else 10 * digits + data[at] - 48
            if whole:
                integers[i] = digits * (1 - 2 * negative)
            else:
                floats[i] = digits / POWERS_OF_TEN[end - 1 - mark] * (1 - 2 * negative)
    return values if short else None


def tally(const int32_t[::1] codes not None, Py_ssize_t n_rows, Py_ssize_t n_kinds):
    """For columns of `n_rows` laid end to end: the first position of each code in each column, and its count."""
    firsts = np.empty(min(n_rows, n_kinds) * (codes.shape[0] // n_rows), np.int64)
    counts = np.zeros(len(firsts), np.int32)
    cdef int64_t[::1] first = firsts, entries = np.full(n_kinds, -1, np.int64)
    cdef int32_t[::1] count = counts
    cdef Py_ssize_t column, i, used = 0, before
    with nogil:
        for column in range(codes.shape[0] // n_rows):
            before = used
            for i in range(column * n_rows, (column + 1) * n_rows):
                if entries[codes[i]] < before:
                    entries[codes[i]], first[used] = used, i
                    used += 1
                count[entries[codes[i]]] += 1
    return firsts[:used], counts[:used]
