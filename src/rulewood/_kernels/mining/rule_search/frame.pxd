"""A level of the search's stack, and the parts that each item may still play below it."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.mining.projection cimport Ancestry, are_related
from rulewood._kernels.mining.nodes cimport Scratch


cdef enum:
    EXTENDS = 1  # it may join the antecedent
    FOLLOWS = 2  # it may be in the consequent of a longer antecedent
    WIDENS = 4  # it may be in a consequent of several items, with this antecedent


cdef struct Role:
    double confidence  # the best for this item of any antecedent on the path, the empty one included
    int32_t count
    uint8_t parts


cdef struct Frame:
    Role *roles  # by rank; valid for the items of this level's node
    Scratch role_memory
    int32_t min_count  # of any wanted rule below
    Py_ssize_t n_antecedent  # the path holds these, and then any consequent items
    int64_t x  # the antecedent's count
    int64_t y  # a lower bound on the count of the consequent items on the path
    Py_ssize_t n_to_extend  # the items before this position have yet to be tried in the antecedent
    Py_ssize_t n_to_widen  # and in the consequent


cdef struct Relations:
    const int32_t *across  # by code, as `within` is; NULL if unused
    const int32_t *within
    Ancestry ancestry


cdef inline uint8_t parts_beside(const Relations *relations, int32_t held, int32_t code) noexcept nogil:
    """The parts that an item may play in a rule that holds another. `across` takes that to be an antecedent's."""
    if relations.within != NULL and relations.within[held] != relations.within[code]:
        return 0
    if are_related(&relations.ancestry, held, code):
        return 0
    if relations.across != NULL and relations.across[held] == relations.across[code] >= 0:
        return EXTENDS
    return EXTENDS | FOLLOWS | WIDENS
