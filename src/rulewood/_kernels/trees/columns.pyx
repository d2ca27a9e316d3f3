"""Reads a user's columns where they lie, whatever their type and stride, a few rows at a time."""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from rulewood._kernels.buffer cimport Buffer

import numpy as np

ctypedef fused value_t:
    float
    double
    int8_t
    uint8_t
    int16_t
    int32_t
    int64_t

cdef dict KINDS = {
    np.dtype(name): kind
    for kind, name in enumerate(["float32", "float64", "int8", "uint8", "int16", "int32", "int64"])
}


cdef struct Source:
    const char *first
    int64_t stride
    int kind


@cython.final
cdef class Columns:
    """One-dimensional arrays of `n_rows` numbers. Only those of a rare type are copied."""

    def __cinit__(self, arrays, int64_t n_rows):
        self.arrays = [a if a.dtype in KINDS and a.flags.aligned else a.astype(np.float64) for a in arrays]
        self.n_rows, self.n_columns = n_rows, len(self.arrays)
        self.sources = Buffer(sizeof(Source))
        for array in self.arrays:
            if array.shape != (n_rows,):
                raise ValueError("the columns differ in length")
            (<Source *>self.sources.extend(1))[0] = Source(
                <const char *><size_t>array.ctypes.data, array.strides[0], KINDS[array.dtype]
            )

    cdef void load(self, int64_t column, int64_t start, int64_t count, double *values) noexcept nogil:
        cdef Source source = (<Source *>self.sources.data)[column]
        cdef const char *first = source.first + start * source.stride
        if source.kind == 0:
            _widen(<const float *>first, source.stride, count, values)
        elif source.kind == 1:
            _widen(<const double *>first, source.stride, count, values)
        elif source.kind == 2:
            _widen(<const int8_t *>first, source.stride, count, values)
        elif source.kind == 3:
            _widen(<const uint8_t *>first, source.stride, count, values)
        elif source.kind == 4:
            _widen(<const int16_t *>first, source.stride, count, values)
        elif source.kind == 5:
            _widen(<const int32_t *>first, source.stride, count, values)
        else:
            _widen(<const int64_t *>first, source.stride, count, values)


cdef inline void _widen(const value_t *first, int64_t stride, int64_t count, double *values) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        values[i] = <double>(<const value_t *>(<const char *>first + i * stride))[0]
