"""Works out the equation of the node that each row reached."""

from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.columns cimport Columns

cdef enum:
    TILE = 128
    # A term's key is a category's code, -1 for a missing category, or one of these.
    NO_NUMBER = -2
    NUMBER = -3

NUMBER_KEY, NO_NUMBER_KEY = NUMBER, NO_NUMBER


def evaluate(
    equations,
    Columns columns not None,
    const int32_t[::1] slots not None,
    int64_t start,
    const int64_t[::1] nodes not None,
    double[::1] out not None,
):
    """Predicts the rows from `start`. A term reads the column at its slot. Nothing is checked here."""
    cdef const int64_t[::1] offsets = equations.offsets
    cdef const int32_t[::1] keys = equations.key
    cdef const double[::1] levels = equations.level, floors = equations.floor, ceilings = equations.ceiling
    cdef const double[::1] coefficients = equations.coefficient, centres = equations.centre
    cdef const double[::1] lows = equations.low, highs = equations.high
    cdef Buffer room = Buffer(sizeof(double))
    cdef double *tile = <double *>room.zeroed(TILE * (columns.n_columns + 1))
    cdef int64_t i, term, node, column, count, done = 0
    cdef double total, value
    with nogil:
        while done < nodes.shape[0]:
            count = min(nodes.shape[0] - done, <int64_t>TILE)
            for column in range(columns.n_columns):
                columns.load(column, start + done, count, tile + column * TILE)
            for i in range(count):
                node = nodes[done + i]
                total = levels[node]
                for term in range(offsets[node], offsets[node + 1]):
                    value = tile[<int64_t>slots[term] * TILE + i]
                    if keys[term] == NUMBER:
                        if value == value:
                            total += coefficients[term] * (min(max(value, lows[term]), highs[term]) - centres[term])
                    elif (value != value if keys[term] == NO_NUMBER else value == keys[term]):
                        total += coefficients[term]
                out[done + i] = min(max(total, floors[node]), ceilings[node])
            done += count
