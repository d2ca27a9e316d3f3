cimport cython
from libc.stdint cimport int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.split.grouping cimport Grouper
from rulewood._kernels.trees.layout cimport Node, Row, Settings
from rulewood._kernels.trees.split.column_histogram cimport ColumnHistogram
from rulewood._kernels.trees.split.scoring cimport Split
from rulewood._kernels.trees.split.two_way cimport TwoWay
from rulewood._kernels.trees.training cimport Training


# A node's histogram, and how its sums of targets were taken.
cdef struct Histogram:
    void *stats  # NULL where the node is scanned from its rows
    double centre
    double magnitude  # the largest sum of squares that these sums came from, which bounds their error


@cython.final
cdef class Scanner:
    cdef Training training
    cdef Settings settings
    cdef ColumnHistogram binned
    cdef Grouper grouper
    cdef TwoWay two_way
    cdef Buffer split_room
    cdef Split *splits
    cdef const Row *rows
    cdef int64_t count
    cdef Histogram histogram
    cdef bint tabled_only  # whether the columns outside the histogram are known to have no valid split
    cdef double weight, impurity, tolerance, least

    cdef int64_t choose(
        self, const Node *node, const Row *rows, int64_t count, Histogram histogram
    ) except -2 nogil
    cdef bint _has_lanes(self) noexcept nogil
    cdef bint _fits_lane(self, int64_t column) noexcept nogil
    cdef int _score_lanes(self, int64_t *columns, int64_t n_columns) except -1 nogil
    cdef int64_t _best_column(self) noexcept nogil
    cdef bint _is_drawn(self, int64_t column) noexcept nogil
    cdef int score(self, int64_t column) except -1 nogil
    cdef void _score_values(self, double missing, double missing_impurity, Split *split) noexcept nogil
    cdef void _score_cuts(self, double missing, double missing_impurity, Split *split) noexcept nogil
    cdef double _gain(self, double known_impurity, double cost, double missing_impurity) noexcept nogil
    cdef double _least_gain(self) noexcept nogil
