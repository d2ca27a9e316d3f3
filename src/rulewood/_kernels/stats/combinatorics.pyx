"""The subsets of a rule that statistics count, and swap randomisation."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy, memset
import numpy as np
from rulewood._kernels.bits cimport bit_count, lowest_bit, prefetch, stopped
from rulewood._kernels.scramble cimport scrambled


cdef enum:
    MOST_ITEMS = 30

cdef int64_t differences[MOST_ITEMS + 1][MOST_ITEMS + 1]  # [m][j]: the weight of size s + j in difference m

cdef void tabulate() noexcept:
    cdef int order, step
    differences[0][0] = 1
    for order in range(1, MOST_ITEMS + 1):
        for step in range(order + 1):
            differences[order][step] = (differences[order - 1][step - 1] if step else 0) - differences[order - 1][step]


tabulate()


cdef inline Py_ssize_t append(
    int32_t *out, Py_ssize_t filled, const int32_t *codes, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(start, stop):
        out[filled + at - start] = codes[at]
    return filled + stop - start


def sets_to_count(bases, tested, consequents, const uint8_t[::1] is_counted not None, const int64_t[::1] n_counted):
    """The offsets and codes of each rule's sets, in the order in which `margins` reads them.

    They are the antecedent, and then each subset of the counted tested items with the base. Each is followed by
    itself with the consequent. `is_counted` has a flag for each code of `tested`, and `n_counted` their sums.
    """
    cdef const int64_t[::1] base_at = bases.offsets, tested_at = tested.offsets, then_at = consequents.offsets
    cdef const int32_t[::1] base = bases.codes, items = tested.codes, then = consequents.codes
    n_sets = 2 + (2 << np.asarray(n_counted))
    offsets = np.zeros(n_sets.sum() + 1, np.int64)
    codes = np.empty((n_sets * (bases.sizes + tested.sizes + consequents.sizes)).sum(), np.int32)
    cdef int64_t[::1] ends = offsets
    cdef int32_t[::1] out = codes
    cdef Py_ssize_t row, at, start, done = 0, filled = 0
    cdef int32_t mask, rest
    with nogil:
        for row in range(n_counted.shape[0]):
            for mask in range(-1, 1 << n_counted[row]):
                start, rest = filled, mask
                filled = append(&out[0], filled, &base[0], base_at[row], base_at[row + 1])
                for at in range(tested_at[row], tested_at[row + 1]):
                    if mask < 0 or is_counted[at] & rest:
                        out[filled] = items[at]
                        filled += 1
                    rest >>= is_counted[at]
                ends[done + 1] = filled
                filled = append(&out[0], filled, &out[0], start, filled)
                filled = append(&out[0], filled, &then[0], then_at[row], then_at[row + 1])
                done += 2
                ends[done] = filled
    return offsets, codes[:filled]


cdef inline Py_ssize_t first_from(
    const int32_t *groups, Py_ssize_t low, Py_ssize_t stop, int64_t group
) noexcept nogil:
    """The first place from `low` on whose group is at least `group`. It gallops, as that is often near."""
    cdef Py_ssize_t step = 1, high = low, middle
    while high < stop and groups[high] < group:
        low = high + 1
        high += step
        step *= 2
    high = min(high, stop)
    while low < high:
        middle = (low + high) >> 1
        if groups[middle] < group:
            low = middle + 1
        else:
            high = middle
    return low


cdef struct SetCells:
    const int32_t *groups
    const int64_t *counts
    Py_ssize_t n


cdef void add_differences(
    SetCells cells, int order, Py_ssize_t back, const int64_t *slots, const int32_t *strata, Py_ssize_t n_strata,
    int64_t *by_slot, int64_t *sums,
) noexcept nogil:
    """Adds, for each of `strata`, this difference of a set's counts, from `back` slots before its group's on."""
    cdef Py_ssize_t at, step, near, place = 0
    if cells.n <= 16 * n_strata:
        for at in range(cells.n):
            by_slot[slots[cells.groups[at]]] = cells.counts[at]
        for step in range(order + 1):
            for at in range(n_strata):
                sums[at] += differences[order][step] * by_slot[slots[strata[at]] - back + step]
        for at in range(cells.n):
            by_slot[slots[cells.groups[at]]] = 0
        return
    # Few of this set's cells are needed, so they are sought.
    for at in range(n_strata):
        place = near = first_from(cells.groups, place, cells.n, strata[at] - back)
        while near < cells.n and cells.groups[near] <= strata[at]:
            step = slots[cells.groups[near]] - slots[strata[at]] + back
            if 0 <= step <= order:
                sums[at] += differences[order][step] * cells.counts[near]
            near += 1


def margins(
    cells,
    const int64_t[::1] n_counted not None,
    const int64_t[::1] slots not None,
    const int64_t[::1] first_groups not None,
    const int64_t[::1] group_stops not None,
    const int32_t[::1] stop not None,
):
    """For each rule, the strata in which its antecedent occurs, among groups `first_groups:group_stops`.

    `cells` counts the `sets_to_count` by group. A group's slot is one more than that of the group whose baskets
    are one item smaller, and `n_counted` empty slots precede any other. Returns the rules' offsets, and for each
    stratum its group and four rows: the counts of the antecedent, the consequent, everything and the whole rule.
    """
    cdef const int64_t[::1] starts = cells.starts, stops = cells.stops, counts = cells.counts
    cdef const int32_t[::1] groups = cells.groups
    cdef Py_ssize_t n = n_counted.shape[0], row, own = 0, counted, first, size
    cdef int64_t[::1] firsts = np.empty(n, np.int64)
    offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] ends = offsets
    with nogil:
        for row in range(n):
            firsts[row] = first_from(&groups[0], starts[own], stops[own], first_groups[row])
            size = first_from(&groups[0], firsts[row], stops[own], group_stops[row]) - firsts[row]
            ends[row + 1] = ends[row] + size
            own += 2 + (2 << n_counted[row])
    strata, totals = np.empty(ends[n], np.int32), np.zeros((4, ends[n]), np.int64)
    cdef int32_t[::1] group_of = strata
    cdef int64_t[:, ::1] out = totals
    cdef int64_t[::1] by_slot = np.zeros(slots[slots.shape[0] - 1] + 1 if ends[n] else 0, np.int64)
    with nogil:
        own = 0
        for row in range(n):
            if stopped(&stop[0]):
                break
            first, size = ends[row], ends[row + 1] - ends[row]
            memcpy(&group_of[first], &groups[firsts[row]], size * sizeof(int32_t))
            memcpy(&out[0, first], &counts[firsts[row]], size * sizeof(int64_t))
            add_differences(
                SetCells(&groups[starts[own + 1]], &counts[starts[own + 1]], stops[own + 1] - starts[own + 1]),
                0, 0, &slots[0], &group_of[first], size, &by_slot[0], &out[3, first],
            )
            own += 2
            for counted in range(2 << n_counted[row]):
                add_differences(
                    SetCells(&groups[starts[own]], &counts[starts[own]], stops[own] - starts[own]),
                    bit_count(counted >> 1), n_counted[row], &slots[0], &group_of[first], size, &by_slot[0],
                    &out[2 - (counted & 1), first],
                )
                own += 1
    return offsets, strata, totals


cdef struct Numbering:
    int32_t *rows
    Py_ssize_t width
    Py_ssize_t n_rows
    uint64_t *slots  # the high half of a row's hash, then 1 + its number; 0 is free
    uint64_t mask


cdef inline uint64_t hash_of(const int32_t *row, Py_ssize_t width) noexcept nogil:
    """A sum over the items, so that leaving one out is one subtraction."""
    cdef uint64_t total = scrambled(~<uint64_t>row[0])
    cdef Py_ssize_t at
    for at in range(1, width):
        total += scrambled(row[at])
    return total


cdef inline int32_t number_next(Numbering *seen, uint64_t hashed) noexcept nogil:
    """The number of the row that lies just past the numbered ones; it joins them if it is new."""
    cdef const int32_t *row = seen.rows + seen.n_rows * seen.width
    cdef uint64_t at = hashed & seen.mask
    cdef int32_t number
    while seen.slots[at]:
        if seen.slots[at] >> 32 == hashed >> 32:
            number = <uint32_t>seen.slots[at] - 1
            if memcmp(seen.rows + number * seen.width, row, seen.width * sizeof(int32_t)) == 0:
                return number
        at = (at + 1) & seen.mask
    seen.n_rows += 1
    seen.slots[at] = hashed >> 32 << 32 | <uint64_t>seen.n_rows
    return <int32_t>seen.n_rows - 1


cdef void number_shortened(Numbering *seen, const int32_t *longer, int32_t *numbers) noexcept nogil:
    cdef uint64_t whole = hash_of(longer, seen.width + 1)
    cdef Py_ssize_t gap
    cdef int32_t *row
    for gap in range(1, seen.width + 1):
        prefetch(seen.slots + ((whole - scrambled(longer[gap])) & seen.mask))
    for gap in range(1, seen.width + 1):
        row = seen.rows + seen.n_rows * seen.width
        memcpy(row, longer, gap * sizeof(int32_t))
        memcpy(row + gap, longer + gap + 1, (seen.width - gap) * sizeof(int32_t))
        numbers[gap - 1] = number_next(seen, whole - scrambled(longer[gap]))


def shorten(
    const int32_t[:, ::1] longer not None, const int32_t[:, ::1] given not None, Py_ssize_t most,
    const int32_t[::1] stop not None,
):
    """The distinct rows among `given` and among `longer` less one item; None if there are over `most`.

    A row is the number of a consequent, then the ascending items of an antecedent. Returns the rows, the
    number of each given row (these come first), and for each longer row the numbers of its shortenings.
    """
    cdef Py_ssize_t width = given.shape[1], at
    cdef Py_ssize_t room = min(most, given.shape[0] + longer.shape[0] * width) + width + 1
    rows = np.empty((room, width), np.int32)
    given_numbers = np.empty(given.shape[0], np.int32)
    links = np.empty((longer.shape[0], width), np.int32)
    cdef int32_t[:, ::1] rows_view = rows, links_view = links
    cdef int32_t[::1] given_view = given_numbers
    cdef uint64_t[::1] slots = np.zeros(2 ** int(room + room // 2).bit_length(), np.uint64)
    cdef Numbering seen = Numbering(&rows_view[0, 0], width, 0, &slots[0], slots.shape[0] - 1)
    with nogil:
        for at in range(given.shape[0]):
            if seen.n_rows > most or stopped(&stop[0]):
                break
            memcpy(seen.rows + seen.n_rows * width, &given[at, 0], width * sizeof(int32_t))
            given_view[at] = number_next(&seen, hash_of(&given[at, 0], width))
        for at in range(longer.shape[0]):
            if seen.n_rows > most or stopped(&stop[0]):
                break
            number_shortened(&seen, &longer[at, 0], &links_view[at, 0])
    return None if seen.n_rows > most else (rows[:seen.n_rows], given_numbers, links)


# The partition of an itemset into q blocks whose counts have the largest product.
#
# A subset is a mask over the itemset's items. Products are of counts, not supports, so they cannot underflow.


def possible_blocks(
    const int64_t[::1] offsets not None,
    const int32_t[::1] codes not None,
    const int64_t[::1] item_counts not None,
    const int64_t[::1] counts not None,
    Py_ssize_t q,
):
    """The blocks of several items that an itemset's best partition may have. `item_counts` is by place in `codes`.

    The q - 1 commonest items alone, and the rest together, give at least `count` times the product of those
    items' counts. No block's count is above that of its rarest item, which shows that most cannot beat this.
    Returns where each itemset's blocks start, and their masks, offsets and codes.
    """
    sizes = np.diff(offsets)
    room = (1 << sizes).sum()
    result = (
        np.zeros(offsets.shape[0], np.int64), np.empty(room, np.int32),
        np.zeros(room + 1, np.int64), np.empty((sizes << sizes).sum() // 2, np.int32),
    )
    cdef int64_t[::1] firsts = result[0], ends = result[2]
    cdef int32_t[::1] masks = result[1], out = result[3]
    cdef double[::1] rarest = np.empty(1 << sizes.max(initial=0))
    cdef Py_ssize_t row, size, start, done = 0, filled = 0
    cdef uint32_t mask, rest, whole
    cdef double least
    with nogil:
        rarest[0] = INFINITY
        for row in range(counts.shape[0]):
            start, size = offsets[row], offsets[row + 1] - offsets[row]
            whole = (<uint32_t>1 << size) - 1 if size > q else 0
            for mask in range(1, whole):
                rarest[mask] = min(rarest[mask & (mask - 1)], <double>item_counts[start + lowest_bit(mask)])
            least = counts[row] * <double>_largest(&item_counts[start], size, q - 1)
            for mask in range(3, whole):
                if 2 <= bit_count(mask) <= size - q + 1 and rarest[mask] * rarest[whole ^ mask] >= least:
                    rest = mask
                    while rest:
                        out[filled] = codes[start + lowest_bit(rest)]
                        filled += 1
                        rest &= rest - 1
                    masks[done], ends[done + 1] = mask, filled
                    done += 1
            firsts[row + 1] = done
    return result[0], result[1][:done], result[2][:done + 1], result[3][:filled]


cdef inline int64_t _largest(const int64_t *values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """The largest value that `rank` of these reach."""
    cdef Py_ssize_t at, other, reached
    cdef int64_t found = 0
    for at in range(n):
        reached = 0
        for other in range(n):
            reached += values[other] >= values[at]
        found = max(found, values[at] if reached >= rank else 0)
    return found


def best_partitions(
    const int64_t[::1] sizes not None,
    const int64_t[::1] item_counts not None,
    const int64_t[::1] firsts not None,
    const int32_t[::1] masks not None,
    const int64_t[::1] counts not None,
    Py_ssize_t q,
    const int32_t[::1] stop not None,
):
    """From the count of each itemset's items, and of its `possible_blocks`.

    Returns each one's largest product (0 if it has fewer than q items). Then, for those above 0, the sizes of
    their blocks and the place among `item_counts` of each item, block by block.
    """
    result = np.zeros(sizes.shape[0]), np.zeros(q * sizes.shape[0], np.int64), np.empty(item_counts.shape[0], np.int64)
    cdef double[::1] products = result[0], table = np.empty(2 << np.max(sizes, initial=0))
    cdef int64_t[::1] block_sizes = result[1], places = result[2]
    cdef Py_ssize_t row, at, first_item = 0, n_blocks = 0, filled = 0
    cdef uint32_t blocks[MOST_ITEMS]
    with nogil:
        for row in range(sizes.shape[0]):
            if sizes[row] >= q:
                memset(&table[0], 0, sizeof(double) << sizes[row])
                for at in range(firsts[row], firsts[row + 1]):
                    table[masks[at]] = counts[at]
                for at in range(sizes[row]):
                    table[1 << at] = item_counts[first_item + at]
                if not _solve(&table[0], sizes[row], q, &stop[0]):
                    break
                products[row] = _trace(&table[0], sizes[row], q, blocks)
            for at in range(q if products[row] > 0 else 0):
                block_sizes[n_blocks] = bit_count(blocks[at])
                n_blocks += 1
                while blocks[at]:
                    places[filled] = first_item + lowest_bit(blocks[at])
                    filled += 1
                    blocks[at] &= blocks[at] - 1
            first_item += sizes[row]
    return result[0], result[1][:n_blocks], result[2][:filled]


# Each block in turn takes the lowest item left, so after `taken` blocks none of the lowest `taken` items
# is left. The best products for what is left then fit in 2 ** (size - taken) entries after the counts.
cdef inline double *_layer(double *table, Py_ssize_t size, Py_ssize_t taken) noexcept nogil:
    return table + (<size_t>2 << size) - (<size_t>2 << (size - taken))


cdef bint _solve(double *table, Py_ssize_t size, Py_ssize_t q, const int32_t *stop) noexcept nogil:
    cdef Py_ssize_t taken
    cdef uint32_t left, block
    cdef double *best
    for taken in range(q - 1, 0, -1):
        best = _layer(table, size, taken)
        best[0] = 0
        for left in range(1, <uint32_t>1 << (size - taken)):
            if stopped(stop):
                return False
            if taken == q - 1:
                best[left] = table[left << taken]
            else:
                best[left] = _best_block(table, size, taken, left << taken, &block)
    return True


cdef double _best_block(
    double *table, Py_ssize_t size, Py_ssize_t taken, uint32_t left, uint32_t *chosen
) noexcept nogil:
    """The largest product for the items `left`, and the next block of a partition that attains it."""
    cdef const double *after = _layer(table, size, taken + 1)
    cdef uint32_t others = left & (left - 1), rest = others
    cdef double best = 0, product
    chosen[0] = left
    while rest:
        product = table[left ^ rest] * after[rest >> (taken + 1)]
        if product > best:
            best, chosen[0] = product, left ^ rest
        rest = (rest - 1) & others
    return best


cdef double _trace(double *table, Py_ssize_t size, Py_ssize_t q, uint32_t *blocks) noexcept nogil:
    cdef uint32_t left = (<uint32_t>1 << size) - 1, block
    cdef double largest = _best_block(table, size, 0, left, &block)
    cdef int32_t taken
    for taken in range(q if largest > 0 else 0):
        if taken == q - 1:
            block = left
        elif taken:
            _best_block(table, size, taken, left, &block)
        blocks[taken], left = block, left ^ block
    return largest


cdef enum:
    STEPS_AHEAD = 32  # steps whose memory is fetched ahead together

cdef struct Entry:
    int32_t row, item

# Whether a row holds an item: a bit if the item is among the first, else a key in an open-addressed table.
cdef struct Members:
    uint64_t *bits
    Py_ssize_t words
    uint64_t *keys  # 0 is free
    uint64_t mask


cdef inline bint has_bit(const Members *members, int32_t item) noexcept nogil:
    return item >> 6 < members.words


cdef inline uint64_t *word_of(const Members *members, int32_t row, int32_t item) noexcept nogil:
    return members.bits + row * members.words + (item >> 6)


cdef inline uint64_t key_of(int32_t row, int32_t item) noexcept nogil:
    return <uint64_t>(item + 1) << 32 | <uint64_t>row


cdef inline uint64_t slot_of(const Members *members, uint64_t key) noexcept nogil:
    """Where the key is, or would go."""
    cdef uint64_t at = scrambled(key) & members.mask
    while members.keys[at] and members.keys[at] != key:
        at = (at + 1) & members.mask
    return at


cdef inline uint64_t holds(const Members *members, int32_t row, int32_t item) noexcept nogil:
    if has_bit(members, item):
        return word_of(members, row, item)[0] >> (item & 63) & 1
    return members.keys[slot_of(members, key_of(row, item))] != 0


cdef inline void fetch(const Members *members, int32_t row, int32_t item) noexcept nogil:
    if has_bit(members, item):
        prefetch(word_of(members, row, item))
    else:
        prefetch(members.keys + (scrambled(key_of(row, item)) & members.mask))


cdef void toggle_key(Members *members, uint64_t key) noexcept nogil:
    cdef uint64_t gap = slot_of(members, key)
    if not members.keys[gap]:
        members.keys[gap] = key
        return
    # Move back each later key of the run whose search would otherwise stop at the gap.
    cdef uint64_t at = (gap + 1) & members.mask
    while members.keys[at]:
        if (at - scrambled(members.keys[at])) & members.mask >= (at - gap) & members.mask:
            members.keys[gap] = members.keys[at]
            gap = at
        at = (at + 1) & members.mask
    members.keys[gap] = 0


cdef inline void toggle(Members *members, int32_t row, int32_t item, uint64_t wanted) noexcept nogil:
    """`wanted` is 0 or 1; as it cannot be predicted, bits do not branch on it."""
    if has_bit(members, item):
        word_of(members, row, item)[0] ^= wanted << (item & 63)
    elif wanted:
        toggle_key(members, key_of(row, item))


cdef inline uint64_t try_swap(Members *members, Entry *first, Entry *second) noexcept nogil:
    cdef Entry a = first[0], b = second[0]
    cdef uint64_t allowed = 1 ^ (holds(members, a.row, b.item) | holds(members, b.row, a.item))
    cdef int32_t change = (a.item ^ b.item) & -<int32_t>allowed
    toggle(members, a.row, a.item, allowed)
    toggle(members, a.row, b.item, allowed)
    toggle(members, b.row, b.item, allowed)
    toggle(members, b.row, a.item, allowed)
    first.item, second.item = a.item ^ change, b.item ^ change
    return allowed


cdef int64_t run_batch(Members *members, Entry *entries, uint64_t n_entries, uint64_t clock) noexcept nogil:
    cdef Entry *firsts[STEPS_AHEAD]
    cdef Entry *seconds[STEPS_AHEAD]
    cdef uint64_t draw
    cdef int64_t swapped = 0
    cdef int step
    for step in range(STEPS_AHEAD):
        draw = scrambled(clock + step)
        firsts[step] = entries + ((draw >> 32) * n_entries >> 32)
        seconds[step] = entries + (<uint32_t>draw * n_entries >> 32)
        prefetch(firsts[step])
        prefetch(seconds[step])
    if n_entries > 100_000:  # the bits and keys of fewer entries stay in cache
        for step in range(STEPS_AHEAD):
            fetch(members, firsts[step].row, seconds[step].item)
            fetch(members, seconds[step].row, firsts[step].item)
            fetch(members, firsts[step].row, firsts[step].item)
            fetch(members, seconds[step].row, seconds[step].item)
    for step in range(STEPS_AHEAD):
        swapped += try_swap(members, firsts[step], seconds[step])
    return swapped


cdef Members members_of(uint64_t[:, ::1] bits, uint64_t[::1] keys) noexcept:
    return Members(&bits[0, 0], bits.shape[1], &keys[0], keys.shape[0] - 1)


def membership(
    const int32_t[:, ::1] entries not None, Py_ssize_t n_rows, Py_ssize_t words,
    const int32_t[::1] stop not None,
):
    """The `bits` and `keys` of distinct (row, item) entries; the first 64 * words items get bits."""
    n_keys = int(np.count_nonzero(np.asarray(entries)[:, 1] >= 64 * words))
    bits, keys = np.zeros((n_rows, words), np.uint64), np.zeros(2 ** (3 * n_keys).bit_length(), np.uint64)
    cdef Members members = members_of(bits, keys)
    cdef Py_ssize_t at
    with nogil:
        for at in range(entries.shape[0]):
            if stopped(&stop[0]):
                break
            toggle(&members, entries[at, 0], entries[at, 1], 1)
    return bits, keys


def walk(
    int32_t[:, ::1] entries not None, uint64_t[:, ::1] bits not None, uint64_t[::1] keys not None,
    int64_t steps, uint64_t seed, const int32_t[::1] stop not None,
):
    """Try at least `steps` swaps, in place, and return the share of them that was made.

    A swap that would repeat an item is refused but counts as a step; retrying it would favour some data.
    """
    cdef Members members = members_of(bits, keys)
    cdef int64_t done = 0, swapped = 0
    with nogil:
        while done < steps and entries.shape[0] and not stopped(&stop[0]):
            swapped += run_batch(&members, <Entry *>&entries[0, 0], entries.shape[0], seed + done)
            done += STEPS_AHEAD
    return <double>swapped / max(done, 1)
