"""What one thread of the search has found, as the changes to its path from one finding to the next.

An entry of the path is an item's code, or ~code for a perfect extension, which stands for the itemsets both
with and without it. The steps are cut into segments that each start from an empty path.

The search over rows has no path. It logs whole sets: a step with the size and the count, then the codes.
"""

from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.mining.nodes cimport PAST_MEMORY, PAST_RESULTS, Account, Scratch, charge, halt, reserve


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


cdef inline int settle(Log *log) except -1 nogil:
    """Brings the current segment and the shared account up to date."""
    if log.segment == NULL:
        return 0
    cdef int64_t n_sets = log.unpaid_sets, n_codes = log.unpaid_codes
    log.unpaid_sets = log.unpaid_codes = 0
    log.segment.n_steps = log.n_steps - log.segment.first_step
    log.segment.n_sets += n_sets
    log.segment.n_codes += n_codes
    return charge(log.account, n_sets, n_sets * log.bytes_per_set + n_codes * sizeof(int32_t))


cdef inline int start_segment(Log *log, int64_t order) except -1 nogil:
    settle(log)
    if log.segment == NULL or log.segment.n_steps:
        log.n_segments += 1
        log.segment = <Segment *>reserve(log.account, &log.segments, log.n_segments * sizeof(Segment))
        log.segment += log.n_segments - 1
    log.segment[0] = Segment(order, NULL, log.n_steps, 0, 0, 0)
    log.n_written = 0
    return 0


cdef inline int count_subsets(Log *log, Py_ssize_t size, Py_ssize_t n_optional, Py_ssize_t room) except -1 nogil:
    """Counts the itemsets made by adding from 1 to `room` of the optional items."""
    cdef int64_t added, ways = 1
    cdef int64_t countless = <int64_t>1 << 40  # no machine holds as many, and sums of such cannot overflow
    if n_optional <= min(room, 30):
        ways <<= n_optional
        log.unpaid_sets += ways - 1
        log.unpaid_codes += (ways - 1) * size + ways // 2 * n_optional
        return 0
    for added in range(1, min(room, n_optional) + 1):
        if <double>ways * (n_optional - added + 1) > <double>countless * added:
            halt(log.account, PAST_RESULTS if log.account.max_results < countless else PAST_MEMORY)
        ways = ways * (n_optional - added + 1) // added
        log.unpaid_sets += ways
        log.unpaid_codes += ways * (size + added)
    return 0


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
