"""What one thread of the search has found, as the changes to its path from one finding to the next.

An entry of the path is an item's code, or ~code for a perfect extension, which stands for the itemsets both
with and without it. The steps are cut into segments that each start from an empty path.

The search over rows has no path. It logs whole sets: a step with the size and the count, then the codes.
"""

from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.mining.budget cimport Account, Scratch, reserve


cdef struct Step:
    int32_t position  # the path is cut to this length, and then the entry is added
    int32_t entry
    int32_t count  # 0 unless the path is then a finding


cdef struct Segment:
    int64_t order  # of the segments of all threads, in the result
    const Step *steps  # set once the search is over
    int64_t first_step
    int64_t n_steps
    int64_t n_sets
    int64_t n_codes


cdef struct Log:
    Account *account
    bint whole_sets
    int32_t *path
    Py_ssize_t length
    Py_ssize_t n_written  # the entries of the path that the steps already hold
    Scratch steps
    Py_ssize_t n_steps
    Scratch segments
    Py_ssize_t n_segments
    Segment *segment
    int64_t unpaid_sets
    int64_t unpaid_codes
    int64_t bytes_per_set
    Py_ssize_t longest  # of any finding's path
    Py_ssize_t largest  # of any finding without its perfect extensions


cdef class ResultLog:
    cdef Log log


cdef int start_segment(Log *log, int64_t order) except -1 nogil
cdef int count_subsets(Log *log, Py_ssize_t size, Py_ssize_t n_optional, Py_ssize_t room) except -1 nogil
cdef int settle(Log *log) except -1 nogil


cdef inline void cut_path(Log *log, Py_ssize_t length) noexcept nogil:
    log.length = length
    log.n_written = min(log.n_written, length)


cdef inline void extend_path(Log *log, int32_t entry) noexcept nogil:
    log.path[log.length] = entry
    log.length += 1


cdef inline int note_path(Log *log, int32_t count, Py_ssize_t size, Py_ssize_t max_size) except -1 nogil:
    """The path is a finding; `size` of its entries are not optional."""
    cdef Py_ssize_t position, n = log.n_steps
    cdef Step *steps = <Step *>reserve(log.account, &log.steps, (n + log.length) * sizeof(Step))
    for position in range(log.n_written, log.length):
        steps[n] = Step(position, log.path[position], 0)
        n += 1
    steps[n - 1].count = count
    log.n_steps, log.n_written = n, log.length
    log.longest, log.largest = max(log.longest, log.length), max(log.largest, size)
    log.unpaid_sets += 1
    log.unpaid_codes += size
    if log.length > size:
        count_subsets(log, size, log.length - size, max_size - size)
    if log.unpaid_sets > 4096:
        settle(log)
    return 0


cdef inline Py_ssize_t steps_of_whole_set(Py_ssize_t size) noexcept nogil:
    return 1 + (size + 2) // 3


cdef inline int32_t *note_whole_set(Log *log, int32_t count, Py_ssize_t size) except NULL nogil:
    """Returns the place for the set's codes, which must ascend."""
    cdef Py_ssize_t first = log.n_steps
    log.n_steps += steps_of_whole_set(size)
    cdef Step *step = <Step *>reserve(log.account, &log.steps, log.n_steps * sizeof(Step)) + first
    step[0] = Step(size, 0, count)
    log.whole_sets = True
    log.unpaid_sets += 1
    log.unpaid_codes += size
    if log.unpaid_codes > 65536:
        settle(log)
    return <int32_t *>(step + 1)
