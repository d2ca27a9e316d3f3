"""Whether one item is above another in a hierarchy."""

from libc.stdint cimport int32_t, int64_t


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
