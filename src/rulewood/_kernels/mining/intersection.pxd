"""Projects bitsets on one item, with one call to count all its intersections and one to store the frequent."""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport qsort

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.dispatch cimport Simd
from rulewood._kernels.mining.budget cimport Account, Scratch, reserve
from rulewood._kernels.mining.node cimport Item, Node


cdef struct Intersector:
    Account *account
    const Simd *simd
    int32_t min_count
    bint whole_rows  # the items before the pivot are wanted too
    int32_t *numbers  # scratch, with room for every item
    Scratch common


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
