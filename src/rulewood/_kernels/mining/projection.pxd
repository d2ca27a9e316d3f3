"""Counts what goes with one item of a node, and gives the child its rows, whichever form they take."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from rulewood._kernels.dispatch cimport active_simd
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.budget cimport Account
from rulewood._kernels.mining.groups cimport inherit_groups
from rulewood._kernels.mining.intersection cimport (
    Intersector,
    count_by_intersection,
    sort_rarest_first,
    store_intersections,
)
from rulewood._kernels.mining.merging cimport Merger, release_merger, shorten_bitsets
from rulewood._kernels.mining.node cimport Node, lists_are_cheaper
from rulewood._kernels.mining.occurrence_lists cimport (
    Delivery,
    count_by_delivery,
    deliver_bitsets,
    deliver_lists,
    prepare_delivery,
    release_delivery,
)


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
        sort_rarest_first(node)
        store_intersections(&projector.intersector, parent, at, node)
    if node.n_items > 8:
        shorten_bitsets(&projector.merger, node, projector.delivery.min_count, levels)
    return 0
