# A column's best split at a node, and the two ways of scoring one.
from libc.math cimport log2
from libc.stdint cimport int32_t


cdef struct Split:
    bint valid
    bint has_missing
    double gain
    double score
    int32_t low
    int32_t high
    int32_t missing_side  # the branch that missing values take at a two-way cut


cdef inline double c45_tolerance() noexcept nogil:
    """C4.5 takes scores and weights this close as equal."""
    return 1e-6


cdef inline double information(double weight, double total) noexcept nogil:
    """One branch's part of a split's information, in bits."""
    return weight / total * log2(total / weight) if weight > 0 else 0
