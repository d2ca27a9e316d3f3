"""Whether the rows of an item span enough distinct groups, such as customers."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.mining.budget cimport Account, reserve
from rulewood._kernels.mining.node cimport Node, Occurrence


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
