cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t


cdef extern from "simd.h" nogil:
    ctypedef struct Shape "rw_shape":
        size_t words
        size_t plain
        const uint8_t *shifts

    enum:
        LANES "RW_LANES"
        CUT_BINS "RW_CUT_BINS"

    ctypedef struct Cuts "rw_cuts":
        const double *moments[LANES]
        int32_t n_bins[LANES]
        double weight
        double least
        double margin
        double noise
        int32_t lows[LANES]
        double costs[LANES]

    ctypedef struct Simd "rw_simd":
        const char *name
        double word_ns
        int64_t (*count)(const uint64_t *a, size_t words) noexcept nogil
        int64_t (*count_and)(const uint64_t *a, const uint64_t *b, size_t words) noexcept nogil
        int64_t (*count_and3)(
            const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words
        ) noexcept nogil
        void (*count_runs)(int32_t *counts, const uint64_t *a, const int32_t *stops, size_t n) noexcept nogil
        void (*store_and)(uint64_t *out, const uint64_t *a, const uint64_t *b, size_t words) noexcept nogil
        void (*weigh_and_many)(
            int32_t *counts, const uint64_t *a, const uint64_t *many, size_t n, const Shape *shape
        ) noexcept nogil
        void (*store_and_many)(
            uint64_t *out, const uint64_t *a, const uint64_t *many, const int32_t *picks, size_t n, size_t words
        ) noexcept nogil
        void (*count_trie)(
            int64_t *counts, uint64_t *held, const uint64_t *words, const int32_t *parents, const int32_t *items,
            size_t n,
        ) noexcept nogil
        void (*transpose)(
            uint64_t *out, const int32_t *places, const uint64_t *words, size_t n, uint64_t wanted
        ) noexcept nogil
        void (*best_cuts)(Cuts *cuts) noexcept nogil


cdef const Simd *active_simd() noexcept nogil


@cython.final
cdef class Buffer:
    cdef char *data
    cdef int64_t size
    cdef int64_t capacity
    cdef size_t item_size

    cdef void *reserve(self, int64_t count) except NULL nogil
    cdef void *zeroed(self, int64_t count) except NULL nogil
    cdef void *extend(self, int64_t count) except NULL nogil
    cdef void *pop(self) noexcept nogil
    cdef bytes to_bytes(self)
    cdef fill(self, bytes items)
