"""The subsets of a rule that statistics count, and swap randomisation."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy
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


def margins(
    cells,
    const int64_t[::1] n_counted not None,
    const int64_t[::1] keys not None,
    const int64_t[::1] first_groups not None,
    const int64_t[::1] group_stops not None,
    const int32_t[::1] stop not None,
):
    """For each rule, the strata in which its antecedent occurs, among groups `first_groups:group_stops`.

    `cells` counts the `sets_to_count` by group. A group's key is one more than that of the group whose baskets
    are one item smaller. Returns the rules' offsets, and for each stratum the group of its antecedents and
    four rows: the counts of the antecedent, the consequent, all transactions and the whole rule.
    """
    cdef const int64_t[::1] starts = cells.starts, stops = cells.stops, counts = cells.counts
    cdef const int32_t[::1] groups = cells.groups
    cdef Py_ssize_t n = n_counted.shape[0], row, own = 0, counted, at, place, near, size, step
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
    cdef int64_t *sums
    cdef int64_t group, lowest_key
    with nogil:
        own = 0
        for row in range(n):
            if stopped(&stop[0]):
                break
            for at in range(ends[row], ends[row + 1]):
                group_of[at] = groups[firsts[row] + at - ends[row]]
                out[0, at] = counts[firsts[row] + at - ends[row]]
            own += 1
            place = starts[own]
            for at in range(ends[row], ends[row + 1]):
                place = first_from(&groups[0], place, stops[own], group_of[at])
                if place < stops[own] and groups[place] == group_of[at]:
                    out[3, at] = counts[place]
            for counted in range(2 << n_counted[row]):
                own += 1
                size, sums, place = bit_count(counted >> 1), &out[2 - (counted & 1), 0], starts[own]
                for at in range(ends[row], ends[row + 1]):
                    group = group_of[at]
                    lowest_key = keys[group] - n_counted[row]
                    place = near = first_from(&groups[0], place, stops[own], group - n_counted[row])
                    while near < stops[own] and groups[near] <= group:
                        step = keys[groups[near]] - lowest_key
                        if 0 <= step <= size:
                            sums[at] += differences[size][step] * counts[near]
                        near += 1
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






cdef inline bint _needs_count(uint32_t mask, Py_ssize_t size, Py_ssize_t q) noexcept nogil:
    """Whether it has several items, and leaves one for every other block."""
    return 2 <= bit_count(mask) <= size - q + 1


def write_subsets(
    const int64_t[::1] offsets not None,
    const int32_t[::1] codes not None,
    Py_ssize_t q,
    int64_t[::1] ends not None,
    int32_t[::1] out not None,
    Py_ssize_t filled,
):
    """Writes each itemset's possible blocks of several items, and then the itemset, from `out[filled]` on."""
    cdef Py_ssize_t row, size, done = 0
    cdef uint32_t mask, rest, whole
    cdef const int32_t *items
    with nogil:
        for row in range(offsets.shape[0] - 1):
            items, size = &codes[offsets[row]], offsets[row + 1] - offsets[row]
            whole = (<uint32_t>1 << size) - 1
            for mask in range(whole + 1):
                if mask == whole or _needs_count(mask, size, q):
                    rest = mask
                    while rest:
                        out[filled] = items[lowest_bit(rest)]
                        filled += 1
                        rest &= rest - 1
                    ends[done] = filled
                    done += 1


def best_partitions(
    const int64_t[::1] sizes not None,
    const int64_t[::1] item_counts not None,
    const int64_t[::1] counts not None,
    Py_ssize_t q,
    const int32_t[::1] stop not None,
):
    """From the count of each itemset's items, and of the sets of `write_subsets`.

    Returns each one's largest product (0 if it has fewer than q items), and for each item the block that it is in.
    """
    products, blocks = np.zeros(sizes.shape[0]), np.zeros(item_counts.shape[0], np.int32)
    cdef double[::1] out = products, table = np.empty(2 << np.max(sizes, initial=0))
    cdef int32_t[::1] block_of = blocks
    cdef Py_ssize_t row, at, read = 0, first_item = 0
    cdef uint32_t mask
    with nogil:
        for row in range(sizes.shape[0]):
            if sizes[row] >= q:
                for mask in range(1, <uint32_t>1 << sizes[row]):
                    table[mask] = 0
                    if _needs_count(mask, sizes[row], q):
                        table[mask] = counts[read]
                        read += 1
                for at in range(sizes[row]):
                    table[1 << at] = item_counts[first_item + at]
                if not _solve(&table[0], sizes[row], q, &stop[0]):
                    break
                out[row] = _trace(&table[0], sizes[row], q, &block_of[first_item])
            read += 1
            first_item += sizes[row]
    return products, blocks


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


cdef double _trace(double *table, Py_ssize_t size, Py_ssize_t q, int32_t *block_of) noexcept nogil:
    cdef uint32_t left = (<uint32_t>1 << size) - 1, block
    cdef double largest = _best_block(table, size, 0, left, &block)
    cdef int32_t taken
    for taken in range(q if largest > 0 else 0):
        if taken == q - 1:
            block = left
        elif taken:
            _best_block(table, size, taken, left, &block)
        left ^= block
        while block:
            block_of[lowest_bit(block)] = taken
            block &= block - 1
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
