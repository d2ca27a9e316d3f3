"""Labels to integer codes: from Arrow columns, from Python baskets, and from the notation of rules."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, strchr

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.text.words cimport load_word


cdef enum:
    # Values are taken in runs: first all their slots are prefetched, then they are looked up.
    RUN = 128
    # Text below this length is its own key. Longer text is hashed, and compared when keys match.
    SHORT = 8
    # So is a number or a date up to this length, at four bits a character.
    PACKED = 14

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL


cdef struct Slot:
    uint64_t key
    int32_t rank  # the code plus one, so that fresh memory is empty


cdef struct Buffer:
    uint8_t *data
    size_t size
    size_t capacity


cdef int reserve(Buffer *buffer, size_t more) except -1 nogil:
    cdef void *grown
    if buffer.size + more > buffer.capacity:
        grown = realloc(buffer.data, 2 * (buffer.size + more))
        if grown == NULL:
            with gil:
                raise MemoryError
        buffer.data, buffer.capacity = <uint8_t *>grown, 2 * (buffer.size + more)
    return 0


cdef inline void append(Buffer *buffer, const void *data, size_t size) noexcept nogil:
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size


cdef inline size_t home(uint64_t key, int shift) noexcept nogil:
    key *= GOLDEN
    return ((key ^ (key >> 32)) * GOLDEN) >> shift


cdef inline bint is_numeric(uint64_t word) noexcept nogil:
    """Whether all eight bytes are from "-" to ":", which differ in their low four bits."""
    cdef uint64_t in_range = (word + EACH_BYTE * (128 - 45)) & ~(word + EACH_BYTE * (128 - 59)) & ~word
    return in_range & EACH_BYTE << 7 == EACH_BYTE << 7


cdef inline bint is_hashed(uint64_t key) noexcept nogil:
    return key >> 63


cdef inline uint64_t text_key(const uint8_t *text, Py_ssize_t length, Py_ssize_t readable) noexcept nogil:
    cdef uint64_t key = length, first, last, low_halves = EACH_BYTE * 15 >> 8
    cdef Py_ssize_t at
    if length < SHORT:
        return load_word(text, readable) & ((<uint64_t>1 << (8 * length)) - 1) | key << 56
    first, last = load_word(text, 8), load_word(text + length - 8, 8)
    if length <= PACKED and is_numeric(first) and is_numeric(last):
        return first & low_halves | (last >> 8 & low_halves) << 4 | key << 56
    for at in range(0, length - 8, 8):
        key = (key ^ load_word(text + at, 8)) * GOLDEN
        key ^= key >> 32
    key = (key ^ last) * GOLDEN
    return (key ^ (key >> 32)) | <uint64_t>1 << 63


@cython.final
cdef class Numbers:
    """Numbers distinct values from 0, in order of first appearance. One thread at a time, one kind of value.

    Each method fills `codes`, writes the positions of the new values to `firsts`, and gives how many are new.
    """

    cdef Slot *slots
    cdef int shift
    cdef int32_t count
    cdef Buffer keys  # by code
    cdef Buffer text
    cdef Buffer text_ends  # by code

    def __dealloc__(self):
        free(self.slots)
        free(self.keys.data)
        free(self.text.data)
        free(self.text_ends.data)

    cdef int make_room(self) except -1 nogil:
        """Sees to it that a run of new values leaves the table at most half full."""
        cdef size_t wanted = 2 * (<size_t>self.count + RUN), slot, mask
        cdef const uint64_t *keys
        cdef Slot *slots
        cdef int bits = 10
        cdef int32_t code
        reserve(&self.keys, 8 * RUN)
        if self.slots != NULL and wanted <= <size_t>1 << (64 - self.shift):
            return 0
        # While the table fits the cache, spare slots are cheaper than mispredicted probes.
        while <size_t>1 << bits < wanted * (4 if bits < 16 else 1):
            bits += 1
        slots = <Slot *>calloc(<size_t>1 << bits, sizeof(Slot))
        if slots == NULL:
            with gil:
                raise MemoryError
        free(self.slots)
        self.slots, self.shift, mask = slots, 64 - bits, (<size_t>1 << bits) - 1
        keys = <const uint64_t *>self.keys.data
        for code in range(self.count):
            if code < self.count - 16:
                prefetch(slots + home(keys[code + 16], self.shift))
            slot = home(keys[code], self.shift)
            while slots[slot].rank:
                slot = (slot + 1) & mask
            slots[slot].key, slots[slot].rank = keys[code], code + 1
        return 0

    cdef inline void claim(self, size_t slot, uint64_t key) noexcept nogil:
        append(&self.keys, &key, 8)
        self.count += 1
        self.slots[slot].key, self.slots[slot].rank = key, self.count

    cdef inline bint spells(self, int32_t code, const uint8_t *text, size_t length) noexcept nogil:
        cdef const size_t *ends = <const size_t *>self.text_ends.data
        cdef size_t start = ends[code - 1] if code else 0
        return ends[code] - start == length and memcmp(self.text.data + start, text, length) == 0

    cdef Py_ssize_t ascend(self, const int64_t[::1] values, int32_t *codes, int32_t *firsts) except -1 nogil:
        """Sorted ids need no table. Numbers the values until one steps down, and gives how many it took."""
        cdef Py_ssize_t i = 0, new = 0
        cdef int64_t *keys
        cdef int64_t last
        reserve(&self.keys, 8 * (values.shape[0] + 1))
        keys = <int64_t *>self.keys.data + self.count
        if self.count:
            last = (keys - 1)[0]
        else:
            last = keys[0] = values[0]
            codes[0] = firsts[0] = 0
            i = new = 1
        while i < values.shape[0] and values[i] >= last:
            keys[new], firsts[new] = values[i], <int32_t>i
            new += values[i] != last
            codes[i] = self.count + <int32_t>new - 1
            last = values[i]
            i += 1
        self.count += <int32_t>new
        self.keys.size += 8 * new
        return i

    cdef int check_room(self, Py_ssize_t size) except -1:
        if self.count + size > INT32_MAX - RUN:
            raise OverflowError("too many distinct values")
        return 0

    def integers(
        self, const int64_t[::1] values not None, int32_t[::1] codes not None, int32_t[::1] firsts not None
    ):
        cdef Py_ssize_t size = values.shape[0], start = 0, stop, i
        cdef int32_t before = self.count
        cdef size_t homes[RUN]
        cdef size_t slot, mask
        self.check_room(size)
        with nogil:
            if size and self.slots == NULL:
                start = self.ascend(values, &codes[0], &firsts[0])
            while start < size:
                stop = min(start + RUN, size)
                self.make_room()
                mask = (<size_t>1 << (64 - self.shift)) - 1
                for i in range(start, stop):
                    homes[i - start] = home(values[i], self.shift)
                    prefetch(self.slots + homes[i - start])
                for i in range(start, stop):
                    slot = homes[i - start]
                    while self.slots[slot].rank and self.slots[slot].key != <uint64_t>values[i]:
                        slot = (slot + 1) & mask
                    if not self.slots[slot].rank:
                        firsts[self.count - before] = <int32_t>i
                        self.claim(slot, values[i])
                    codes[i] = self.slots[slot].rank - 1
                start = stop
        return self.count - before

    def texts(
        self,
        const uint8_t[::1] data not None,
        const int32_t[::1] offsets not None,
        int32_t[::1] codes not None,
        int32_t[::1] firsts not None,
    ):
        cdef Py_ssize_t size = codes.shape[0], start = 0, stop, i, length
        cdef const uint8_t *text = &data[0]
        cdef int32_t before = self.count
        cdef uint64_t keys[RUN]
        cdef size_t homes[RUN]
        cdef size_t slot, mask
        self.check_room(size)
        with nogil:
            while start < size:
                stop = min(start + RUN, size)
                self.make_room()
                reserve(&self.text, offsets[stop] - offsets[start] + 1)
                reserve(&self.text_ends, RUN * sizeof(size_t))
                mask = (<size_t>1 << (64 - self.shift)) - 1
                for i in range(start, stop):
                    length = offsets[i + 1] - offsets[i]
                    keys[i - start] = text_key(text + offsets[i], length, data.shape[0] - offsets[i])
                    homes[i - start] = home(keys[i - start], self.shift)
                    prefetch(self.slots + homes[i - start])
                for i in range(start, stop):
                    slot, length = homes[i - start], offsets[i + 1] - offsets[i]
                    while self.slots[slot].rank and not (
                        self.slots[slot].key == keys[i - start]
                        and (
                            not is_hashed(keys[i - start])
                            or self.spells(self.slots[slot].rank - 1, text + offsets[i], length)
                        )
                    ):
                        slot = (slot + 1) & mask
                    if not self.slots[slot].rank:
                        firsts[self.count - before] = <int32_t>i
                        self.claim(slot, keys[i - start])
                        append(&self.text, text + offsets[i], length * is_hashed(keys[i - start]))
                        append(&self.text_ends, &self.text.size, sizeof(size_t))
                    codes[i] = self.slots[slot].rank - 1
                start = stop
        return self.count - before


def mark_used(const int32_t[::1] codes not None, uint8_t[::1] used not None):
    """Sets `used[code]` for each code, and tells whether all were positions in it."""
    cdef Py_ssize_t i
    cdef bint inside = True
    with nogil:
        for i in range(codes.shape[0]):
            if 0 <= codes[i] < used.shape[0]:
                used[codes[i]] = 1
            else:
                inside = False
    return inside


def recode(const int32_t[::1] codes not None, const int32_t[::1] new not None, int32_t[::1] out not None):
    """`out = new[codes]`, where -1 stays -1. `out` may be `codes`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            out[i] = new[codes[i]] if codes[i] >= 0 else -1


@cython.final
@cython.internal
cdef class Growing:
    cdef int32_t[::1] values
    cdef Py_ssize_t size

    def __init__(self):
        self.values = np.empty(256, np.int32)

    cdef inline int append(self, int32_t value) except -1:
        cdef int32_t[::1] grown
        if self.size == self.values.shape[0]:
            grown = np.empty(2 * self.size, np.int32)
            grown[: self.size] = self.values
            self.values = grown
        self.values[self.size] = value
        self.size += 1
        if self.size % 65536 == 0:
            PyErr_CheckSignals()
        return 0

    cdef finished(self):
        return np.asarray(self.values)[: self.size]


def number_baskets(baskets, as_items, as_label):
    """The distinct labels, each basket's size, and its items' positions among the labels.

    `as_items(basket, position)` is asked about any basket but a list, a tuple or a set, and
    `as_label(item, position)` about any item but a str or an int; it gives None for no item.
    """
    cdef Growing sizes = Growing(), codes = Growing()
    cdef dict known = {}
    cdef Py_ssize_t start
    for basket in baskets:
        if type(basket) is not list:
            plain = type(basket) is tuple or type(basket) is set or type(basket) is frozenset
            basket = list(basket if plain else as_items(basket, sizes.size))
        start = codes.size
        for item in <list>basket:
            # Exact types only: True and 1.0 would find the entry of 1.
            if type(item) is not str and type(item) is not int:
                item = as_label(item, sizes.size)
                if item is None:
                    continue
            code = known.get(item)
            if code is None:
                code = known[item] = len(known)
            codes.append(code)
        sizes.append(codes.size - start)
    return list(known), sizes.finished(), codes.finished()


cdef struct Label:
    const uint8_t *text
    Py_ssize_t length
    int rank  # negative integers, other integers, then text


cdef inline Label label_at(const uint8_t *data, const int32_t *offsets, Py_ssize_t at) noexcept nogil:
    cdef Label label = Label(data + offsets[at], offsets[at + 1] - offsets[at], 2)
    cdef Py_ssize_t first = label.length > 0 and label.text[0] == c"-", digit
    if not 0 < label.length - first <= 18 or (label.text[first] == c"0" and label.length > 1):
        return label
    for digit in range(first, label.length):
        if not c"0" <= label.text[digit] <= c"9":
            return label
    label.rank = 1 - first
    return label


cdef inline Py_ssize_t compare(Label a, Label b) noexcept nogil:
    if a.rank != b.rank:
        return a.rank - b.rank
    cdef Py_ssize_t longer = a.length - b.length, later = memcmp(a.text, b.text, min(a.length, b.length))
    if a.rank == 2:
        return later or longer
    return (longer or later) * (2 * a.rank - 1)


def ascend(const uint8_t[::1] data not None, const int32_t[::1] offsets not None):
    """Whether the texts are distinct, and in the order of a vocabulary."""
    cdef Py_ssize_t at
    for at in range(1, offsets.shape[0] - 1):
        if compare(label_at(&data[0], &offsets[0], at - 1), label_at(&data[0], &offsets[0], at)) >= 0:
            return False
    return True


def positions(
    const uint8_t[::1] data not None,
    const int32_t[::1] offsets not None,
    const uint8_t[::1] wanted_data not None,
    const int32_t[::1] wanted_offsets not None,
):
    """The position of each wanted text among the ordered texts, or -1. Ascending wanted texts are found soonest."""
    cdef Py_ssize_t n = offsets.shape[0] - 1, at, low = 0, high, step
    found = np.full(wanted_offsets.shape[0] - 1, -1, np.int32)
    cdef int32_t[::1] out = found
    cdef const uint8_t *texts = &data[0]
    cdef const int32_t *ends = &offsets[0]
    cdef Label wanted
    with nogil:
        for at in range(out.shape[0]):
            wanted = label_at(&wanted_data[0], &wanted_offsets[0], at)
            if low and compare(label_at(texts, ends, low - 1), wanted) >= 0:
                low = 0
            # Galloping search, from where the last one ended.
            high, step = low, 1
            while high < n and compare(label_at(texts, ends, high), wanted) < 0:
                low, high, step = high + 1, high + step, 2 * step
            high = min(high, n)
            while low < high:
                if compare(label_at(texts, ends, (low + high) // 2), wanted) < 0:
                    low = (low + high) // 2 + 1
                else:
                    high = (low + high) // 2
            if low < n and compare(label_at(texts, ends, low), wanted) == 0:
                out[at] = low
    return found


cdef object ARRAY = np.ndarray, INTEGER = np.integer

# The bytes at which an unquoted item may end or need a closer look; 0xE2 starts the one-letter arrows.
cdef bint[256] SPECIAL = [byte in b",{}[(=-\xe2" for byte in range(256)]


class Malformed(ValueError):
    """`args` is the row, and a word for what is wrong with it."""


@cython.final
@cython.internal
cdef class Scanner:
    """Reads the row `text[at:end]`. An item is never longer than its source, so the output cannot overflow."""

    cdef const uint8_t *text
    cdef Py_ssize_t row, at, end
    cdef uint8_t *spelled
    cdef int64_t *item_ends
    cdef int64_t *set_ends
    cdef Py_ssize_t n_bytes, n_items, n_sets
    cdef Py_ssize_t first_negation

    cdef int fail(self, const char *fault) except -1 nogil:
        with gil:
            raise Malformed(self.row, fault.decode("ascii"))

    cdef inline int peek(self, Py_ssize_t ahead) noexcept nogil:
        return self.text[self.at + ahead] if self.at + ahead < self.end else -1

    cdef inline bint accept(self, const char *word) noexcept nogil:
        cdef Py_ssize_t length = 0
        while word[length]:
            if self.peek(length) != <uint8_t>word[length]:
                return False
            length += 1
        self.at += length
        return True

    cdef inline void skip_spaces(self) noexcept nogil:
        while self.at < self.end:
            if self.text[self.at] == c" " or c"\t" <= self.text[self.at] <= c"\r":
                self.at += 1
            elif not self.accept(b"\xc2\xa0"):
                return

    cdef inline void copy(self) noexcept nogil:
        self.spelled[self.n_bytes] = self.text[self.at]
        self.n_bytes += 1
        self.at += 1

    cdef inline void copy_run(self) noexcept nogil:
        """One byte and the ordinary ones after it, in locals, since a store of a byte may alias any field."""
        cdef const uint8_t *source = self.text + self.at
        cdef uint8_t *target = self.spelled + self.n_bytes
        cdef Py_ssize_t length = 1, most = self.end - self.at
        target[0] = source[0]
        while length < most and not SPECIAL[source[length]]:
            target[length] = source[length]
            length += 1
        self.at += length
        self.n_bytes += length

    cdef inline void end_item(self) noexcept nogil:
        self.n_items += 1
        self.item_ends[self.n_items] = self.n_bytes

    cdef inline void end_set(self) noexcept nogil:
        self.n_sets += 1
        self.set_ends[self.n_sets] = self.n_items

    cdef inline Py_ssize_t arrow_length(self, bint thin) noexcept nogil:
        """Of the `=>`, `==>` or `⇒` that starts here, or with `thin` the `->`, `-->` or `→`; else 0."""
        cdef int shaft = c"-" if thin else c"="
        if self.peek(0) == shaft:
            return 2 if self.peek(1) == c">" else 3 if self.peek(1) == shaft and self.peek(2) == c">" else 0
        if self.peek(0) == 0xE2 and self.peek(1) == 0x87 - thin and self.peek(2) == 0x92:
            return 3
        return 0

    cdef bint lacks_thick_arrow(self) noexcept nogil:
        cdef Py_ssize_t start = self.at
        cdef bint found = False
        while self.at < self.end and not found:
            found = self.arrow_length(False) > 0
            self.at += 1
        self.at = start
        return not found

    cdef Py_ssize_t interval_length(self) noexcept nogil:
        """Of the `[4.3,5.4)` that starts here, whose comma arules does not quote; else 0."""
        cdef Py_ssize_t length = 1
        while self.peek(length) > 0 and strchr(b"0123456789.,+-eInf", self.peek(length)):
            length += 1
        return length if self.peek(length) == c")" or self.peek(length) == c"]" else 0

    cdef int quoted_item(self) except -1 nogil:
        while True:
            if self.at == self.end:
                self.fail(b"quote")
            if self.accept(b'"') and self.peek(0) != c'"':
                return 0
            self.copy()

    cdef inline int items(self, bint braced, bint thin) except -1 nogil:
        """Reads up to a closing brace or the end; with no braces, an arrow also ends the items."""
        cdef uint8_t byte
        cdef bint quoted
        cdef Py_ssize_t _
        while True:
            self.skip_spaces()
            if self.at == self.end or self.peek(0) == c"}" or (not braced and self.arrow_length(thin)):
                return 0
            if self.accept(b","):
                continue
            if self.accept(b"!") or self.accept(b"\xc2\xac"):
                if self.first_negation < 0:
                    self.first_negation = self.row
                self.spelled[self.n_bytes] = c"!"
                self.n_bytes += 1
                self.skip_spaces()
            quoted = self.accept(b'"')
            if quoted:
                self.quoted_item()
                self.skip_spaces()
            while self.at < self.end:
                byte = self.text[self.at]
                if byte == c"," or byte == c"}" or (not braced and self.arrow_length(thin)):
                    break
                if quoted or byte == c"{":
                    self.fail(b"after quote" if quoted else b"brace")
                if byte == c"[" or byte == c"(":
                    for _ in range(self.interval_length()):
                        self.copy()
                self.copy_run()
            self.end_item()

    cdef int itemset(self, bint thin) except -1 nogil:
        self.skip_spaces()
        if self.accept(b"{"):
            self.items(True, thin)
            if not self.accept(b"}"):
                self.fail(b"unclosed")
        else:
            self.items(False, thin)
        self.skip_spaces()
        self.end_set()
        return 0

    cdef int rule(self) except -1 nogil:
        # Where a rule has `=>`, a `->` is part of an item.
        cdef bint thin = self.lacks_thick_arrow()
        cdef Py_ssize_t arrow
        self.itemset(thin)
        arrow = self.arrow_length(False) or self.arrow_length(True)
        if not arrow:
            self.fail(b"brace" if self.peek(0) == c"}" else b"no arrow")
        self.at += arrow
        return self.itemset(thin)

    cdef int partition(self) except -1 nogil:
        if not self.accept(b"{"):
            return 0
        while self.peek(0) == c"{":
            self.itemset(False)
            self.accept(b",")
            self.skip_spaces()
        return 0 if self.accept(b"}") else self.fail(b"unclosed")

    cdef int finish(self) except -1 nogil:
        # A spreadsheet pads short rows with separators.
        while self.accept(b",") or self.accept(b";") or self.accept(b"|"):
            self.skip_spaces()
        if self.arrow_length(False) or self.arrow_length(True):
            self.fail(b"arrow")
        if self.at < self.end:
            self.fail(b"brace" if self.peek(0) == c"}" else b"tail")
        return 0


def parse(const uint8_t[::1] data not None, const int64_t[::1] offsets not None, str form not None):
    """Reads each row `data[offsets[i]:offsets[i + 1]]` as an "itemset", "rule" or "partition".

    Gives nested offsets, as Arrow has them: rows in sets, sets in items, items in bytes; the bytes; and the
    first row with an unquoted `!item`, or -1.
    """
    cdef int kind = ("itemset", "rule", "partition").index(form)
    cdef Py_ssize_t n_rows = offsets.shape[0] - 1, row
    bounds = np.asarray(offsets)
    if n_rows < 0 or bounds[0] < 0 or bounds[n_rows] > data.shape[0] or (np.diff(bounds) < 0).any():
        raise ValueError("the offsets do not fit the text")
    size = offsets[n_rows] - offsets[0]
    rows, sets = np.zeros(n_rows + 1, np.int64), np.empty(size // 2 + 2 * n_rows + 1, np.int64)
    items, spelled = np.empty(size + 1, np.int64), np.empty(size + 1, np.uint8)
    cdef int64_t[::1] row_ends = rows, set_ends = sets, item_ends = items
    cdef uint8_t[::1] out = spelled
    cdef Scanner scanner = Scanner()
    set_ends[0] = item_ends[0] = 0
    scanner.first_negation = -1
    scanner.text = &data[0] if data.shape[0] else NULL
    scanner.spelled, scanner.item_ends, scanner.set_ends = &out[0], &item_ends[0], &set_ends[0]
    with nogil:
        for row in range(n_rows):
            scanner.row, scanner.at, scanner.end = row, offsets[row], offsets[row + 1]
            if kind == 0:
                scanner.itemset(False)
            elif kind == 1:
                scanner.rule()
            else:
                scanner.partition()
            scanner.finish()
            row_ends[row + 1] = scanner.n_sets
    nested = rows, sets[: scanner.n_sets + 1], items[: scanner.n_items + 1], spelled[: scanner.n_bytes]
    return (*nested, scanner.first_negation)


def unpair(list pairs not None):
    """The first and the second of each pair in turn, as one list."""
    cdef list sides = []
    for pair in pairs:
        if isinstance(pair, ARRAY):
            pair = pair.tolist()
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise Malformed(len(sides) // 2, "pair")
        first, second = pair
        sides.append(first)
        sides.append(second)
    return sides


@cython.boundscheck(True)
def gather(list sets not None, as_item):
    """Numbers the items of collections or bare items: gives offsets, codes, and the item of each code.

    `as_item` turns whatever is no plain `str` or `int` into one, or into None for no item; else TypeError.
    """
    cdef dict code_of = {}
    cdef Py_ssize_t row, filled = 0
    offsets, codes = np.zeros(len(sets) + 1, np.int64), np.empty(4 * len(sets) + 1, np.int32)
    cdef int64_t[::1] ends = offsets
    cdef int32_t[::1] out = codes
    for row in range(len(sets)):
        members = sets[row]
        if not isinstance(members, (tuple, list, frozenset, set)):
            if isinstance(members, ARRAY):
                members = members.tolist()
            if isinstance(members, (str, int, bytes, dict, INTEGER)) or not np.iterable(members):
                members = (members,)
        for item in members:
            if type(item) is not str and type(item) is not int:
                try:
                    item = int(item) if isinstance(item, INTEGER) else as_item(item)
                except TypeError:
                    raise Malformed(row, "item") from None
                if item is None:
                    continue
            code = code_of.get(item)
            if code is None:
                code = code_of[item] = len(code_of)
            if filled == out.shape[0]:
                out = codes = np.concatenate([codes, codes])
            out[filled] = code
            filled += 1
        ends[row + 1] = filled
    return offsets, codes[:filled], list(code_of)
