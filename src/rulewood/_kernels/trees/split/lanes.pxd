# Finds the least-deviation cuts of several numeric columns at once, where the instruction set can.
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from rulewood._kernels.dispatch cimport CUT_BINS, LANES, Cuts
from rulewood._kernels.trees.layout cimport Row
from rulewood._kernels.trees.training cimport Training

cdef enum:
    # Lanes visit empty bins too, so with fewer rows than this a scan of one column at a time is faster.
    LEAST_LANE_ROWS = 24
    # A column of fewer bins would idle beside the others.
    LEAST_LANE_BINS = 32


cdef inline void sum_moments(
    Training training, const int64_t *columns, const Row *rows, int64_t count, double centre, double *moments
) noexcept nogil:
    """The histograms of LANES columns of one-byte bins, each CUT_BINS long."""
    cdef const uint8_t *bins
    cdef double *places[LANES]
    cdef double weight, first, second
    cdef int64_t i, k
    memset(moments, 0, LANES * CUT_BINS * 3 * sizeof(double))
    for i in range(count):
        bins = <const uint8_t *>training.bins + rows[i].index * training.n_columns
        weight = 1 if training.weights == NULL else training.weights[rows[i].index]
        first = weight * (rows[i].value - centre)
        second = first * (rows[i].value - centre)
        for k in range(LANES):
            places[k] = moments + 3 * (k * CUT_BINS + bins[columns[k]])
        for k in range(LANES):
            places[k][0] += weight
            places[k][1] += first
            places[k][2] += second


cdef inline int32_t bin_above(const Cuts *cuts, int64_t lane) noexcept nogil:
    """The first bin with rows above a lane's cut."""
    cdef int32_t bin = cuts.lows[lane] + 1
    while not cuts.moments[lane][3 * bin] > 0:
        bin += 1
    return bin
