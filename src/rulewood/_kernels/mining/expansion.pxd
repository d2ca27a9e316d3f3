"""Turns the steps of a finished search's log into itemsets, each written once, straight into its final place."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.dispatch cimport Simd
from rulewood._kernels.mining.result_log cimport Segment, Step, steps_of_whole_set
from rulewood._kernels.sorting cimport sort_codes


cdef extern from "subsets_avx2.h" nogil:
    enum:
        RW_LONGEST_PATH

    ctypedef struct rw_segment:
        const int32_t *steps
        int64_t n_steps
        int32_t *codes
        int64_t first_code
        int64_t last_code
        int64_t *ends
        int64_t *counts
        const int32_t *stop

    void rw_prepare_avx2()
    bint rw_has_avx2(const Simd *simd)
    void rw_expand_avx2(const rw_segment *segment, int longest)


cdef enum:
    STRIDE = 16


cdef struct Writer:
    int64_t *ends  # these three point at the next itemset's place
    int64_t *counts
    int32_t *codes
    int64_t n_codes
    int64_t last_code  # where the segment ends
    int64_t count
    Py_ssize_t max_size
    int32_t *optional
    Py_ssize_t n_optional
    const int32_t *stop


cdef inline void _advance(Writer *writer, Py_ssize_t size) noexcept nogil:
    writer.codes += size
    writer.n_codes += size
    writer.ends[0], writer.counts[0] = writer.n_codes, writer.count
    writer.ends += 1
    writer.counts += 1


cdef inline void write_whole_sets(Writer *writer, const Segment *segment) noexcept nogil:
    cdef const Step *step = segment.steps
    while step < segment.steps + segment.n_steps and not stopped(writer.stop):
        writer.count = step.count
        memcpy(writer.codes, step + 1, step.position * sizeof(int32_t))
        _advance(writer, step.position)
        step += steps_of_whole_set(step.position)


cdef inline void write_closures(Writer *writer, const Segment *segment, int32_t *path) noexcept nogil:
    cdef Py_ssize_t at
    cdef Step step
    for at in range(segment.n_steps):
        step = segment.steps[at]
        path[step.position] = step.entry
        if step.count:
            if stopped(writer.stop):
                return
            writer.count = step.count
            memcpy(writer.codes, path, (step.position + 1) * sizeof(int32_t))
            sort_codes(writer.codes, step.position + 1)
            _advance(writer, step.position + 1)


cdef inline void _insert(int32_t *out, const int32_t *codes, Py_ssize_t size, int32_t code) noexcept nogil:
    """Ascending `codes` and one more, still ascending, without a branch on the values."""
    cdef Py_ssize_t at
    cdef int32_t other
    for at in range(size):
        other = codes[at]
        out[at] = min(other, code)
        code = max(other, code)
    out[size] = code


cdef inline void _copy(int32_t *out, const int32_t *codes, Py_ssize_t size, bint may_overrun) noexcept nogil:
    cdef int32_t[STRIDE] held
    if may_overrun:
        memcpy(held, codes, sizeof(held))
        memcpy(out, held, sizeof(held))
    else:
        memcpy(out, codes, size * sizeof(int32_t))


cdef inline void _add_all_subsets(Writer *writer, const int32_t *fixed, Py_ssize_t n_fixed) noexcept nogil:
    """Follows the itemset just written with its unions with optional items, each of which doubles them.

    Taken in falling order, an item has the same place in every set, so a set is two copies and no search.
    """
    cdef Writer local = writer[0]  # stays in registers
    cdef const int64_t *starts = local.ends - 1
    cdef const int32_t *codes
    cdef int32_t[64] optional
    cdef Py_ssize_t at, i, size, place
    cdef bint may_overrun
    for at in range(local.n_optional):
        _insert(optional, optional, at, local.optional[at])
    cdef const int32_t *first = local.codes - n_fixed
    for at in range(local.n_optional):
        place = 0
        for i in range(n_fixed):
            place += fixed[i] < optional[local.n_optional - 1 - at]
        codes, size = first, n_fixed
        for i in range(<Py_ssize_t>1 << at):
            may_overrun = size <= STRIDE and local.n_codes + 2 * STRIDE < local.last_code
            _copy(local.codes, codes, place, may_overrun)
            _copy(local.codes + place + 1, codes + place, size - place, may_overrun)
            local.codes[place] = optional[local.n_optional - 1 - at]
            _advance(&local, size + 1)
            codes += size
            size = starts[i + 1] - starts[i]
            if stopped(local.stop):
                return
    writer[0] = local


cdef inline void _add_small_subsets(
    Writer *writer, const int32_t *codes, Py_ssize_t size, Py_ssize_t first
) noexcept nogil:
    """The same, where `max_size` leaves out some of them."""
    cdef Py_ssize_t at
    cdef int32_t *extended
    for at in range(first, writer.n_optional):
        extended = writer.codes
        _insert(extended, codes, size, writer.optional[at])
        _advance(writer, size + 1)
        if at + 1 < writer.n_optional and size + 1 < writer.max_size and not stopped(writer.stop):
            _add_small_subsets(writer, extended, size + 1, at + 1)


cdef inline void write_subsets(
    Writer *writer, const Segment *segment, int32_t *sizes, Py_ssize_t longest, Py_ssize_t largest
) noexcept nogil:
    """`sizes[p]` counts the fixed items before position p; after it comes each prefix of those, sorted."""
    cdef int32_t *prefixes = sizes + longest + 1
    cdef int32_t *fixed
    cdef Py_ssize_t at, size
    cdef Step step
    for at in range(segment.n_steps):
        step = segment.steps[at]
        size = sizes[step.position]
        fixed = prefixes + size * largest
        if step.entry < 0:
            writer.optional[step.position - size] = ~step.entry
        else:
            _insert(fixed + largest, fixed, size, step.entry)
            fixed += largest
            size += 1
        sizes[step.position + 1] = size
        if step.count:
            if stopped(writer.stop):
                return
            writer.count, writer.n_optional = step.count, step.position + 1 - size
            memcpy(writer.codes, fixed, size * sizeof(int32_t))
            _advance(writer, size)
            if not writer.n_optional or size == writer.max_size:
                continue
            if size + writer.n_optional <= writer.max_size:
                _add_all_subsets(writer, fixed, size)
            else:
                _add_small_subsets(writer, fixed, size, 0)
