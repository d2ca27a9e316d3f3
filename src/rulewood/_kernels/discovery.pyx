"""What `discover` counts beside the aggregate: the partners of itemsets, and meetings within groups."""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.memory cimport allocate

cdef enum:
    COUNTED = -1
    AHEAD = 8  # holders, whose baskets are fetched early
    PENDING = 2048  # partners that wait for their counters, so that the misses in the cache overlap
    CHUNK = 16  # items that are copied to a list at once, wanted or not

# A variable, since a compiler would unroll a constant loop rather than vectorise it.
cdef int32_t lanes = CHUNK


cdef struct Row:
    uint32_t *cells
    int64_t length  # of the list, or COUNTED
    int64_t room
    int64_t width
    int64_t holders
    bint has_outgrown  # its place in the arena, so `cells` is its own


cdef class Partners:
    """How often each base, an itemset, stands in a basket with each item below its own `width`.

    A base lists its partners until counters would be smaller, so memory follows the pairs that occur:

        baskets {0, 2, 5}, {2, 5}; base 5, width 5      listed: 0 2 2      counted: 1 0 2 0 0

    Threads may work on different bases at once. With each transaction's group as its basket, it counts by group.
    """

    cdef Row *rows
    cdef Py_ssize_t n
    cdef uint32_t[::1] arena  # one large array is mapped far sooner than many small ones

    def __cinit__(self, const int64_t[::1] widths not None, const int64_t[::1] lengths not None):
        """`lengths` is a guess at those of the lists."""
        cdef Py_ssize_t base, filled = 0
        cdef const int64_t[::1] rooms = np.minimum(widths, lengths)
        self.arena = np.zeros(np.sum(rooms) + 1, np.uint32)
        self.rows = <Row *>allocate(widths.shape[0], sizeof(Row))
        self.n = widths.shape[0]
        for base in range(self.n):
            length = COUNTED if rooms[base] == widths[base] else 0
            self.rows[base] = Row(&self.arena[filled], length, rooms[base], widths[base], 0, False)
            filled += rooms[base]

    def __dealloc__(self):
        for base in range(self.n):
            if self.rows[base].has_outgrown:
                free(self.rows[base].cells)
        free(self.rows)

    def __reduce__(self):
        shapes = np.empty((3, self.n), np.int64)
        cdef int64_t[:, ::1] shape = shapes
        cdef Py_ssize_t base, filled = 0
        for base in range(self.n):
            shape[0, base], shape[1, base] = self.rows[base].width, self.rows[base].length
            shape[2, base] = self.rows[base].holders
        rooms = np.where(shapes[1] == COUNTED, shapes[0], shapes[1])
        cells = np.empty(rooms.sum(), np.uint32)
        cdef uint32_t[::1] out = cells
        for base in range(self.n):
            if n_cells(&self.rows[base]):
                memcpy(&out[filled], self.rows[base].cells, 4 * n_cells(&self.rows[base]))
                filled += n_cells(&self.rows[base])
        return Partners, (shapes[0], rooms), (shapes[1], shapes[2], cells)

    def __setstate__(self, state):
        cdef const int64_t[::1] lengths = state[0], holders = state[1]
        cdef const uint32_t[::1] cells = state[2]
        cdef Py_ssize_t base, filled = 0
        cdef Row row
        for base in range(self.n):
            row = Row(<uint32_t *>&cells[filled], lengths[base], 0, self.rows[base].width, holders[base], False)
            add_row(&self.rows[base], &row)
            filled += n_cells(&row)

    def merge(self, Partners other not None):
        """Adds the counts of the same bases in other transactions."""
        cdef Py_ssize_t base
        if other.n != self.n:
            raise ValueError("the bases differ")
        with nogil:
            for base in range(self.n):
                add_row(&self.rows[base], &other.rows[base])

    def count(self, holders, baskets, const uint8_t[::1] skipped not None, Py_ssize_t first, Py_ssize_t stop):
        """Adds a block, for the bases `first:stop`. `holders` has each base's rows; `baskets` ascend."""
        cdef const int64_t[::1] starts = holders.offsets, offsets = baskets.offsets
        cdef const int32_t[::1] held = holders.codes, codes = baskets.codes
        cdef Py_ssize_t base, at, n_items, last = held.shape[0] - 1
        cdef const int32_t *items
        cdef const int32_t *readable = &codes[codes.shape[0]]
        cdef uint32_t pending[PENDING]
        cdef Py_ssize_t n_pending = 0
        cdef Row row
        with nogil:
            for base in range(first, stop):
                row = self.rows[min(base + AHEAD, stop - 1)]
                prefetch(row.cells + row.length)
                row = self.rows[base]
                for at in range(starts[base], starts[base + 1]):
                    prefetch(&offsets[held[min(at + 2 * AHEAD, last)]])
                    items = &codes[offsets[held[min(at + AHEAD, last)]]]
                    prefetch(items)
                    prefetch(items + CHUNK - 1)
                    if skipped[held[at]]:
                        continue
                    row.holders += 1
                    items, n_items = &codes[offsets[held[at]]], offsets[held[at] + 1] - offsets[held[at]]
                    if row.length != COUNTED and row.length + n_items + CHUNK > row.room:
                        self.rows[base] = row
                        make_room(&self.rows[base], n_items + CHUNK)
                        row = self.rows[base]
                    if row.length != COUNTED:
                        row.length += list_items(row.cells + row.length, items, n_items, <int32_t>row.width, readable)
                    elif n_pending + n_items + CHUNK <= PENDING:
                        n_pending += list_items(pending + n_pending, items, n_items, <int32_t>row.width, readable)
                    else:
                        count_items(row.cells, <int32_t *>pending, n_pending, <int32_t>row.width)
                        count_items(row.cells, items, n_items, <int32_t>row.width)
                        n_pending = 0
                count_items(row.cells, <int32_t *>pending, n_pending, <int32_t>row.width)
                self.rows[base], n_pending = row, 0

    def surprises(
        self,
        Py_ssize_t first,
        const float[:, ::1] base_shares not None,
        const float[:, ::1] item_shares not None,
        const float[:, ::1] base_rates,
        const float[:, ::1] item_rates not None,
        const int64_t[::1] item_counts not None,
        double n,
        double least_lift,
        double least_deviance,
        int64_t least_count,
    ):
        """The base, partner, count and expected count of each cell that stands out, in bases from `first` on.

        Rows of shares say how holders spread over the classes of basket size, and rows of rates how often a
        basket of each class is a holder. The rarer side gives the shares, where the bases have rates.
        """
        cdef Py_ssize_t base, item, at, n_visited, found = 0, classes = item_rates.shape[1]
        cdef Py_ssize_t stop = first + base_shares.shape[0], most = 0
        cdef bint either_way = base_rates is not None
        for base in range(first, stop):
            most += n_cells(&self.rows[base])
        places, figures = np.empty((most, 2), np.int32), np.empty((most, 2))
        cdef int32_t[:, ::1] place = places
        cdef double[:, ::1] figure = figures
        cdef uint32_t[::1] tally = np.zeros(item_rates.shape[0], np.uint32)
        cdef double count, expected, rarer, dispersion
        cdef const Row *row
        with nogil:
            for base in range(first, stop):
                row = &self.rows[base]
                for at in range(row.length):
                    tally[row.cells[at]] += 1
                n_visited = n_cells(row)
                for at in range(n_visited):
                    if row.length == COUNTED:
                        item, count = at, row.cells[at]
                    else:
                        item = row.cells[at]
                        count = tally[item]
                        tally[item] = 0
                    if count < least_count:
                        continue
                    if either_way and item_counts[item] < row.holders:
                        rarer = item_counts[item]
                        expected = rarer * dot(&item_shares[item, 0], &base_rates[base - first, 0], classes)
                    else:
                        rarer = row.holders
                        expected = rarer * dot(&base_shares[base - first, 0], &item_rates[item, 0], classes)
                    expected = max(expected, 1 / n)
                    dispersion = max((1 - expected / rarer) * (1 - rarer / n), 0.05)
                    if count >= least_lift * expected and (
                        2 * (count * log(count / expected) - count + expected) >= least_deviance * dispersion
                    ):
                        place[found, 0], place[found, 1] = <int32_t>base, <int32_t>item
                        figure[found, 0], figure[found, 1] = count, expected
                        found += 1
        return (*places[:found].T.copy(), *figures[:found].T.copy())


cdef inline void count_items(uint32_t *counters, const int32_t *items, Py_ssize_t n, int32_t width) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < n and items[at] < width:
        prefetch(counters + items[min(at + 3 * AHEAD, n - 1)])
        counters[items[at]] += 1
        at += 1


cdef inline Py_ssize_t list_items(
    uint32_t *out, const int32_t *items, Py_ssize_t n, int32_t width, const int32_t *readable
) noexcept nogil:
    """Copies those below `width`, and says how many. Most baskets take one chunk, and no branch that can surprise."""
    cdef Py_ssize_t done = 0
    cdef int32_t lane, wanted = CHUNK, left
    while wanted == CHUNK and readable - items >= done + CHUNK:
        wanted, left = 0, <int32_t>(n - done)
        for lane in range(lanes):
            wanted += (items[done + lane] < width) & (lane < left)
        memcpy(out + done, items + done, 4 * CHUNK)
        done += wanted
    while wanted == CHUNK and done < n and items[done] < width:
        out[done] = items[done]
        done += 1
    return done


cdef inline Py_ssize_t n_cells(const Row *row) noexcept nogil:
    return row.width if row.length == COUNTED else row.length


cdef inline float dot(const float *left, const float *right, Py_ssize_t n) noexcept nogil:
    """`n` is a multiple of four. The four sums are added in one order on every CPU."""
    cdef float sums[4]
    cdef Py_ssize_t at, lane
    sums[:] = [0, 0, 0, 0]
    for at in range(n // 4):
        for lane in range(4):
            sums[lane] += left[4 * at + lane] * right[4 * at + lane]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef int make_room(Row *row, int64_t more) except -1 nogil:
    """For that many more in the list; or turns the list into counters, once those are smaller."""
    cdef int64_t room = min(2 * (row.length + more), row.width)
    cdef uint32_t *cells = <uint32_t *>allocate(room, 4)
    cdef Py_ssize_t at
    if room < row.width:
        memcpy(cells, row.cells, 4 * row.length)
    else:
        for at in range(row.length):
            cells[row.cells[at]] += 1
        row.length = COUNTED
    if row.has_outgrown:
        free(row.cells)
    row.cells, row.room, row.has_outgrown = cells, room, True
    return 0


cdef int add_row(Row *row, const Row *other) except -1 nogil:
    cdef Py_ssize_t at, more = n_cells(other)
    row.holders += other.holders
    if row.length != COUNTED and (other.length == COUNTED or row.length + more > row.room):
        make_room(row, more)
    for at in range(more):
        if other.length == COUNTED:
            row.cells[at] += other.cells[at]
        elif row.length == COUNTED:
            row.cells[other.cells[at]] += 1
        else:
            row.cells[row.length] = other.cells[at]
            row.length += 1
    return 0


def sort_hashes(uint32_t[::1] hashes not None):
    """In place, a byte at a time. On some CPUs NumPy takes several times as long."""
    cdef uint32_t[::1] spare = np.empty(hashes.shape[0], np.uint32)
    cdef uint32_t *source = &hashes[0]
    cdef uint32_t *target = &spare[0]
    cdef int64_t places[4][257]
    cdef Py_ssize_t at, byte, digit
    with nogil:
        memset(places, 0, sizeof(places))
        for at in range(hashes.shape[0]):
            for byte in range(4):
                places[byte][(source[at] >> 8 * byte & 255) + 1] += 1
        for byte in range(4):
            for digit in range(256):
                places[byte][digit + 1] += places[byte][digit]
            for at in range(hashes.shape[0]):
                digit = source[at] >> 8 * byte & 255
                target[places[byte][digit]] = source[at]
                places[byte][digit] += 1
            source, target = target, source


def locate(const uint32_t[::1] keys not None, const int32_t[::1] directory not None, const uint32_t[::1] sought):
    """The place of each sought hash among the ascending `keys`, or -1.

    `directory` cuts the range of hashes into equal parts, and has the place of the first key of each.
    """
    places = np.empty(sought.shape[0], np.int32)
    cdef int32_t[::1] out = places
    cdef uint64_t parts = directory.shape[0]
    cdef Py_ssize_t at, place, n = keys.shape[0]
    with nogil:
        for at in range(sought.shape[0]):
            out[at] = directory[sought[at] * parts >> 32]
        for at in range(sought.shape[0]):
            prefetch(&keys[out[min(at + AHEAD, sought.shape[0] - 1)]])
            place = out[at]
            while place < n and keys[place] < sought[at]:
                place += 1
            out[at] = <int32_t>place if place < n and keys[place] == sought[at] else -1
    return places


cdef enum:
    TOP = 3


cdef struct Sums:
    # Over the groups in which x occurs. A group of n transactions has x in a of them, y in b, and both in `same`.
    double same
    double across  # (a b - same) / (n - 1): the meetings across transactions
    double room  # a (n - a) / (n - 1): what a rule that holds everywhere adds to `same`, for each point it gains
    double same_same
    double same_across
    double same_room
    double across_across
    double across_room
    double room_room
    double across_per_mate  # across / (n - 1)
    double same_per_mate
    double same_sizes_per_mate  # times the sum of the group's basket sizes
    double top_same  # of the three groups that have the most
    double top_a


cdef Sums example
cdef object SUMS = np.dtype([(name, np.float64) for name in <dict>example])


cdef enum:
    X, Y, BOTH


cdef struct Group:
    uint32_t held[3]  # by X, Y and BOTH
    uint32_t n
    int64_t sizes


def meetings(
    Partners groups not None,
    const int64_t[::1] n not None,
    const int64_t[::1] sizes not None,
    const int32_t[:, ::1] triples not None,
):
    """A record of `Sums` for each row of `triples`: x, y and their union, as bases whose partners are groups.

    It is quickest where rows with one y are together.
    """
    records = np.zeros(triples.shape[0], SUMS)
    cdef Sums[::1] out = records
    cdef Group *tally = <Group *>allocate(n.shape[0], sizeof(Group))
    cdef Py_ssize_t row, at
    cdef const Row *y
    with nogil:
        for at in range(n.shape[0]):
            tally[at].n, tally[at].sizes = <uint32_t>n[at], sizes[at]
        for row in range(triples.shape[0]):
            y = &groups.rows[triples[row, Y]]
            if row == 0 or triples[row, Y] != triples[row - 1, Y]:
                add_to_tally(tally, y, Y, 1)
            add_to_tally(tally, &groups.rows[triples[row, BOTH]], BOTH, 1)
            add_to_tally(tally, &groups.rows[triples[row, X]], X, 1)
            out[row] = sums_of_tally(tally, &groups.rows[triples[row, X]])
            if row + 1 < triples.shape[0] and triples[row, Y] != triples[row + 1, Y]:
                add_to_tally(tally, y, Y, -1)
    free(tally)
    return records


cdef void add_to_tally(Group *tally, const Row *row, int side, int32_t sign) noexcept nogil:
    cdef Py_ssize_t at
    if row.length == COUNTED:
        for at in range(row.width):
            tally[at].held[side] += sign * row.cells[at]
    for at in range(row.length):
        prefetch(&tally[row.cells[min(at + 3 * AHEAD, row.length - 1)]])
        tally[row.cells[at]].held[side] += sign


cdef Sums sums_of_tally(Group *tally, const Row *x) noexcept nogil:
    """Takes x and the union out of the tally."""
    cdef Sums sums
    cdef uint64_t top[TOP]
    cdef uint64_t key
    cdef Py_ssize_t at, rank
    cdef Group *group
    cdef double per_mate, across, room, a, same
    memset(&sums, 0, sizeof(sums))
    memset(top, 0, sizeof(top))
    for at in range(n_cells(x)):
        if x.length == COUNTED:
            group = &tally[at]
        else:
            prefetch(&tally[x.cells[min(at + 3 * AHEAD, x.length - 1)]])
            group = &tally[x.cells[at]]
        if not group.held[X]:
            continue
        a, same, per_mate = group.held[X], group.held[BOTH], 1 / <double>(group.n - 1)
        across, room = (a * group.held[Y] - same) * per_mate, a * (group.n - a) * per_mate
        sums.same += same
        sums.across += across
        sums.room += room
        sums.same_same += same * same
        sums.same_across += same * across
        sums.same_room += same * room
        sums.across_across += across * across
        sums.across_room += across * room
        sums.room_room += room * room
        sums.across_per_mate += across * per_mate
        sums.same_per_mate += same * per_mate
        sums.same_sizes_per_mate += same * per_mate * group.sizes
        key = <uint64_t>group.held[BOTH] << 32 | group.held[X]
        group.held[X] = group.held[BOTH] = 0
        if key > top[TOP - 1]:
            for rank in range(TOP):
                key, top[rank] = min(key, top[rank]), max(key, top[rank])
    for rank in range(TOP):
        sums.top_same += top[rank] >> 32
        sums.top_a += <uint32_t>top[rank]
    return sums
