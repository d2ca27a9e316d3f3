"""Keeps a thread's findings, and counts the itemsets that they stand for against the budget."""

from libc.stdlib cimport free

from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.budget cimport PAST_MEMORY, PAST_RESULTS, Budget, charge, halt

# No machine holds this many itemsets, and sums of such numbers cannot overflow.
cdef int64_t COUNTLESS = <int64_t>1 << 40


cdef class ResultLog:
    """`bytes_per_set` is the memory that each itemset will need, besides its codes."""

    def __init__(self, Budget budget not None, Py_ssize_t n_items, int64_t bytes_per_set):
        self.log.account, self.log.bytes_per_set = &budget.account, bytes_per_set
        self.log.path = <int32_t *>allocate(n_items, sizeof(int32_t))

    def __dealloc__(self):
        free(self.log.path)
        free(self.log.steps.data)
        free(self.log.segments.data)

    @property
    def found_by_all(self):
        """The itemsets that all the threads of the search have counted so far."""
        return self.log.account.results


cdef int settle(Log *log) except -1 nogil:
    """Brings the current segment and the shared account up to date."""
    if log.segment == NULL:
        return 0
    cdef int64_t n_sets = log.unpaid_sets, n_codes = log.unpaid_codes
    log.unpaid_sets = log.unpaid_codes = 0
    log.segment.n_steps = log.n_steps - log.segment.first_step
    log.segment.n_sets += n_sets
    log.segment.n_codes += n_codes
    return charge(log.account, n_sets, n_sets * log.bytes_per_set + n_codes * sizeof(int32_t))


cdef int start_segment(Log *log, int64_t order) except -1 nogil:
    settle(log)
    if log.segment == NULL or log.segment.n_steps:
        log.n_segments += 1
        log.segment = <Segment *>reserve(log.account, &log.segments, log.n_segments * sizeof(Segment))
        log.segment += log.n_segments - 1
    log.segment[0] = Segment(order, NULL, log.n_steps, 0, 0, 0)
    log.n_written = 0
    return 0


cdef int count_subsets(Log *log, Py_ssize_t size, Py_ssize_t n_optional, Py_ssize_t room) except -1 nogil:
    """Counts the itemsets made by adding from 1 to `room` of the optional items."""
    cdef int64_t added, ways = 1
    if n_optional <= min(room, 30):
        ways <<= n_optional
        log.unpaid_sets += ways - 1
        log.unpaid_codes += (ways - 1) * size + ways // 2 * n_optional
        return 0
    for added in range(1, min(room, n_optional) + 1):
        if <double>ways * (n_optional - added + 1) > <double>COUNTLESS * added:
            halt(log.account, PAST_RESULTS if log.account.max_results < COUNTLESS else PAST_MEMORY)
        ways = ways * (n_optional - added + 1) // added
        log.unpaid_sets += ways
        log.unpaid_codes += ways * (size + added)
    return 0
