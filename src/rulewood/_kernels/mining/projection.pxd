"""Counts what goes with one item of a node, and gives the child its rows, whichever form they take."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, qsort

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.dispatch cimport Simd, active_simd
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.nodes cimport (
    Account,
    Delivery,
    Item,
    Merger,
    Node,
    Occurrence,
    Scratch,
    count_by_delivery,
    deliver_bitsets,
    deliver_lists,
    lists_are_cheaper,
    prepare_delivery,
    release_delivery,
    release_merger,
    reserve,
    shorten_bitsets,
)


cdef struct Intersector:
    Account *account
    const Simd *simd
    int32_t min_count
    bint whole_rows  # the items before the pivot are wanted too
    int32_t *numbers  # scratch, with room for every item
    Scratch common


cdef struct Projector:
    Delivery delivery
    Intersector intersector
    Merger merger


cdef inline int prepare_projector(Projector *projector, Account *account, Py_ssize_t n_items) except -1 nogil:
    projector.delivery.account = projector.intersector.account = projector.merger.account = account
    projector.delivery.end_mark = n_items
    projector.intersector.simd = active_simd()
    projector.intersector.numbers = <int32_t *>allocate(n_items, sizeof(int32_t))
    return prepare_delivery(&projector.delivery)


cdef inline void release_projector(Projector *projector) noexcept nogil:
    release_delivery(&projector.delivery)
    release_merger(&projector.merger)
    free(projector.intersector.numbers)
    free(projector.intersector.common.data)


cdef inline void set_wanted(Projector *projector, int32_t min_count, bint whole_rows) noexcept nogil:
    """With `whole_rows`, the items before the pivot are counted too."""
    projector.delivery.min_count = projector.intersector.min_count = min_count
    projector.delivery.whole_rows = projector.intersector.whole_rows = whole_rows


cdef inline int64_t count_items(Projector *projector, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
    """Fills `node.items` with what is frequent beside the parent's item `at`. Returns the rough nanoseconds."""
    if parent.as_lists:
        count_by_delivery(&projector.delivery, parent, at, node)
        return 3 * projector.delivery.n_gathered
    count_by_intersection(&projector.intersector, parent, at, node)
    return parent.n_items * (1 + parent.shape.words // 2)


cdef inline int project(
    Projector *projector, const Node *parent, Py_ssize_t at, Node *node, Py_ssize_t levels
) except -1 nogil:
    """Gives the node last counted its rows, in the form that suits `levels` more of search."""
    if parent.as_lists:
        if parent.groups != NULL:
            inherit_groups(projector.delivery.account, parent, at, node)
        if lists_are_cheaper(node):
            return deliver_lists(&projector.delivery, node)
        sort_rarest_first(node)
        deliver_bitsets(&projector.delivery, node)
    else:
        if levels:
            sort_rarest_first(node)
        store_intersections(&projector.intersector, parent, at, node)
    if node.n_items > 8:
        shorten_bitsets(&projector.merger, node, projector.delivery.min_count, levels)
    return 0


cdef inline Py_ssize_t _copy_frequent(
    Item *out, const Item *items, const int32_t *counts, Py_ssize_t start, Py_ssize_t end, int32_t min_count
) noexcept nogil:
    """Marks 64 counts at a time, so that a rare item costs no store."""
    cdef Py_ssize_t at, n = 0
    cdef uint64_t frequent
    while start < end:
        frequent = 0
        for at in range(min(end, start + 64) - 1, start - 1, -1):
            frequent = 2 * frequent + (counts[at] >= min_count)
        while frequent:
            at = start + lowest_bit(frequent)
            out[n] = Item(items[at].rank, counts[at], at)
            n += 1
            frequent &= frequent - 1
        start += 64
    return n


cdef inline int count_by_intersection(
    Intersector *intersector, const Node *parent, Py_ssize_t at, Node *node
) except -1 nogil:
    """Fills `node.items` with what is frequent beside the parent's item `at`."""
    cdef Py_ssize_t first = 0 if intersector.whole_rows else at + 1
    cdef size_t words = parent.shape.words
    cdef int32_t *counts = intersector.numbers
    cdef int32_t min_count = intersector.min_count
    cdef Item *items = <Item *>reserve(intersector.account, &node.item_memory, parent.n_items * sizeof(Item))
    intersector.simd.weigh_and_many(
        counts + first, parent.bits + at * words, parent.bits + first * words, parent.n_items - first, &parent.shape
    )
    node.n_passed = _copy_frequent(items, parent.items, counts, first, at, min_count)
    node.n_items = node.n_passed + _copy_frequent(
        items + node.n_passed, parent.items, counts, at + 1, parent.n_items, min_count
    )
    node.items = items
    return 0


cdef inline int store_intersections(
    Intersector *intersector, const Node *parent, Py_ssize_t at, Node *node
) except -1 nogil:
    cdef size_t words = parent.shape.words
    cdef Py_ssize_t i
    node.as_lists, node.shape, node.groups = False, parent.shape, parent.groups
    node.items_at_merge, node.count_at_merge = parent.items_at_merge, parent.count_at_merge
    node.bits = <uint64_t *>reserve(intersector.account, &node.bit_memory, node.n_items * words * 8)
    for i in range(node.n_items):
        intersector.numbers[i] = node.items[i].place
    intersector.simd.store_and_many(
        node.bits, parent.bits + at * words, parent.bits, intersector.numbers, node.n_items, words
    )
    return 0


cdef inline int32_t count_with_all(Intersector *intersector, const Node *node, bint *maximal) except -1 nogil:
    """The count of the node's itemset with all its two or more extensions, or 0 if that is not frequent."""
    cdef const Simd *simd = intersector.simd
    cdef size_t words = node.shape.words
    cdef uint64_t *common = <uint64_t *>reserve(intersector.account, &intersector.common, words * 8)
    cdef const uint64_t *so_far = node.bits + node.n_passed * words
    cdef int32_t count = 0
    cdef Py_ssize_t at
    for at in range(node.n_passed + 1, node.n_items):
        simd.weigh_and_many(&count, so_far, node.bits + at * words, 1, &node.shape)
        if count < intersector.min_count:
            return 0
        simd.store_and(common, so_far, node.bits + at * words, words)
        so_far = common
    simd.weigh_and_many(intersector.numbers, common, node.bits, node.n_passed, &node.shape)
    maximal[0] = True
    for at in range(node.n_passed):
        maximal[0] &= intersector.numbers[at] < intersector.min_count
    return count


cdef inline int _compare_items(const void *a, const void *b) noexcept nogil:
    cdef const Item *first = <const Item *>a
    cdef const Item *second = <const Item *>b
    return first.count - second.count if first.count != second.count else first.rank - second.rank


cdef inline void sort_rarest_first(Node *node) noexcept nogil:
    """Rare items then get the many extensions and common ones the few, which keeps the search small."""
    cdef Item *items = node.items + node.n_passed
    cdef Py_ssize_t done, at, n = node.n_items - node.n_passed
    cdef Item item
    if n > 100:
        qsort(items, n, sizeof(Item), _compare_items)
        return
    for done in range(1, n):
        item, at = items[done], done
        while at > 0 and items[at - 1].count > item.count:
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


cdef struct GroupCounter:
    int64_t needed
    int64_t *seen  # by group + 1: the last round that met it
    int64_t round


cdef inline bint _is_new(GroupCounter *counter, int32_t group) noexcept nogil:
    cdef bint new = counter.seen[group + 1] != counter.round
    counter.seen[group + 1] = counter.round
    return new


cdef inline bint has_enough_groups(GroupCounter *counter, const Node *node, Py_ssize_t at) noexcept nogil:
    cdef int64_t missing = counter.needed
    cdef Py_ssize_t i
    cdef uint64_t bits
    counter.round += 1
    counter.seen[0] = counter.round  # a row without a group adds none
    if node.as_lists:
        for i in range(node.items[at].count):
            missing -= _is_new(counter, node.groups[node.occurrences[node.items[at].place + i].row])
            if not missing:
                return True
        return False
    for i in range(<Py_ssize_t>node.shape.words):
        bits = node.bits[at * node.shape.words + i]
        while bits:
            missing -= _is_new(counter, node.groups[64 * i + lowest_bit(bits)])
            if not missing:
                return True
            bits &= bits - 1
    return False


cdef inline int inherit_groups(Account *account, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
    """The groups of the rows in which a parent of lists holds its item `at`."""
    cdef const Occurrence *occurrences = parent.occurrences + parent.items[at].place
    cdef int32_t *groups = <int32_t *>reserve(account, &node.group_memory, node.count * sizeof(int32_t))
    cdef Py_ssize_t row
    for row in range(node.count):
        groups[row] = parent.groups[occurrences[row].row]
    node.groups = groups
    return 0


cdef struct Ancestry:
    const int64_t *offsets  # by code; NULL without a hierarchy
    const int32_t *ancestors


cdef inline Ancestry ancestry_of(ancestors) except *:
    """Of `Sets` or None, which the caller keeps alive."""
    if ancestors is None:
        return Ancestry(NULL, NULL)
    cdef const int64_t[::1] offsets = ancestors.offsets
    cdef const int32_t[::1] codes = ancestors.codes
    return Ancestry(&offsets[0], &codes[0])


cdef inline bint _is_above(const Ancestry *ancestry, int32_t above, int32_t code) noexcept nogil:
    cdef int64_t at
    for at in range(ancestry.offsets[code], ancestry.offsets[code + 1]):
        if ancestry.ancestors[at] == above:
            return True
    return False


cdef inline bint are_related(const Ancestry *ancestry, int32_t first, int32_t second) noexcept nogil:
    return ancestry.offsets != NULL and (_is_above(ancestry, first, second) or _is_above(ancestry, second, first))
