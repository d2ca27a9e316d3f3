"""Cuts rules and itemsets, as text or as Python objects, into their items."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport strchr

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

    cdef int literal(self) except -1 nogil:
        """A string or an integer as Python prints it; quotes and escapes are kept."""
        cdef int quote = self.peek(0)
        if quote == c"'" or quote == c'"':
            self.copy()
            while self.peek(0) != quote:
                if self.peek(0) == c"\\":
                    self.copy()
                if self.at == self.end:
                    self.fail(b"quote")
                self.copy()
            self.copy()
        else:
            if quote == c"-":
                self.copy()
            if not c"0" <= self.peek(0) <= c"9":
                self.fail(b"literal")
            while c"0" <= self.peek(0) <= c"9":
                self.copy()
            # pandas holds integers as floats once one is missing.
            if self.accept(b"."):
                self.accept(b"0")
                if c"0" <= self.peek(0) <= c"9":
                    self.fail(b"literal")
        self.end_item()
        return 0

    cdef int collection(self) except -1 nogil:
        """A set, frozenset, list, tuple or array as Python prints it."""
        cdef Py_ssize_t depth = 0
        while True:
            self.skip_spaces()
            if self.at == self.end:
                break
            if self.accept(b"(") or self.accept(b"[") or self.accept(b"{"):
                depth += 1
            elif self.accept(b")") or self.accept(b"]") or self.accept(b"}"):
                depth -= 1
            elif not (
                self.accept(b",") or self.accept(b"frozenset") or self.accept(b"set")
                or self.accept(b"np.str_") or self.accept(b"np.int64") or self.accept(b"np.int32")
                or self.accept(b"np.float64") or self.accept(b"np.float32")
            ):
                self.literal()
        self.end_set()
        return self.fail(b"unclosed") if depth else 0

    cdef int printed_list(self) except -1 nogil:
        """A list as DuckDB and Spark print it: `[oat, whole milk]`, with quotes only where they are needed."""
        self.skip_spaces()
        if self.accept(b"["):
            while True:
                self.skip_spaces()
                if self.at >= self.end - 1:
                    break
                if self.peek(0) == c"'" or self.peek(0) == c'"':
                    self.literal()
                elif not self.accept(b","):
                    while self.at < self.end - 1 and self.peek(0) != c",":
                        self.copy()
                    self.end_item()
            if not self.accept(b"]"):
                self.fail(b"unclosed")
        self.end_set()
        return 0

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
    """Reads each row `data[offsets[i]:offsets[i + 1]]` as an "itemset", "rule", "partition", "collection" or "list".

    Gives nested offsets, as Arrow has them: rows in sets, sets in items, items in bytes; the bytes; and the
    first row with an unquoted `!item`, or -1.
    """
    cdef int kind = ("itemset", "rule", "partition", "collection", "list").index(form)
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
            elif kind == 2:
                scanner.partition()
            elif kind == 3:
                scanner.collection()
            else:
                scanner.printed_list()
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
