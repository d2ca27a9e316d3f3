"""Dictionary encoding that goes on from one batch to the next."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.text.words cimport load_word

cdef enum:
    # Values are taken in runs: first all their slots are prefetched, then they are looked up.
    RUN = 128
    # Text below this length is its own key. Longer text is hashed, and compared when keys match.
    SHORT = 8
    # So is a number or a date up to this length, at four bits a character.
    PACKED = 14

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL


cdef struct Slot:
    uint64_t key
    int32_t rank  # the code plus one, so that fresh memory is empty


cdef struct Buffer:
    uint8_t *data
    size_t size
    size_t capacity


cdef int reserve(Buffer *buffer, size_t more) except -1 nogil:
    cdef void *grown
    if buffer.size + more > buffer.capacity:
        grown = realloc(buffer.data, 2 * (buffer.size + more))
        if grown == NULL:
            with gil:
                raise MemoryError
        buffer.data, buffer.capacity = <uint8_t *>grown, 2 * (buffer.size + more)
    return 0


cdef inline void append(Buffer *buffer, const void *data, size_t size) noexcept nogil:
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size


cdef inline size_t home(uint64_t key, int shift) noexcept nogil:
    key *= GOLDEN
    return ((key ^ (key >> 32)) * GOLDEN) >> shift


cdef inline bint is_numeric(uint64_t word) noexcept nogil:
    """Whether all eight bytes are from "-" to ":", which differ in their low four bits."""
    cdef uint64_t in_range = (word + EACH_BYTE * (128 - 45)) & ~(word + EACH_BYTE * (128 - 59)) & ~word
    return in_range & EACH_BYTE << 7 == EACH_BYTE << 7


cdef inline bint is_hashed(uint64_t key) noexcept nogil:
    return key >> 63


cdef inline uint64_t text_key(const uint8_t *text, Py_ssize_t length, Py_ssize_t readable) noexcept nogil:
    cdef uint64_t key = length, first, last, low_halves = EACH_BYTE * 15 >> 8
    cdef Py_ssize_t at
    if length < SHORT:
        return load_word(text, readable) & ((<uint64_t>1 << (8 * length)) - 1) | key << 56
    first, last = load_word(text, 8), load_word(text + length - 8, 8)
    if length <= PACKED and is_numeric(first) and is_numeric(last):
        return first & low_halves | (last >> 8 & low_halves) << 4 | key << 56
    for at in range(0, length - 8, 8):
        key = (key ^ load_word(text + at, 8)) * GOLDEN
        key ^= key >> 32
    key = (key ^ last) * GOLDEN
    return (key ^ (key >> 32)) | <uint64_t>1 << 63


@cython.final
cdef class Numbers:
    """Numbers distinct values from 0, in order of first appearance. One thread at a time, one kind of value.

    Each method fills `codes`, writes the positions of the new values to `firsts`, and gives how many are new.
    """

    cdef Slot *slots
    cdef int shift
    cdef int32_t count
    cdef Buffer keys  # by code
    cdef Buffer text
    cdef Buffer text_ends  # by code

    def __dealloc__(self):
        free(self.slots)
        free(self.keys.data)
        free(self.text.data)
        free(self.text_ends.data)

    cdef int make_room(self) except -1 nogil:
        """Sees to it that a run of new values leaves the table at most half full."""
        cdef size_t wanted = 2 * (<size_t>self.count + RUN), slot, mask
        cdef const uint64_t *keys
        cdef Slot *slots
        cdef int bits = 10
        cdef int32_t code
        reserve(&self.keys, 8 * RUN)
        if self.slots != NULL and wanted <= <size_t>1 << (64 - self.shift):
            return 0
        # While the table fits the cache, spare slots are cheaper than mispredicted probes.
        while <size_t>1 << bits < wanted * (4 if bits < 16 else 1):
            bits += 1
        slots = <Slot *>calloc(<size_t>1 << bits, sizeof(Slot))
        if slots == NULL:
            with gil:
                raise MemoryError
        free(self.slots)
        self.slots, self.shift, mask = slots, 64 - bits, (<size_t>1 << bits) - 1
        keys = <const uint64_t *>self.keys.data
        for code in range(self.count):
            if code < self.count - 16:
                prefetch(slots + home(keys[code + 16], self.shift))
            slot = home(keys[code], self.shift)
            while slots[slot].rank:
                slot = (slot + 1) & mask
            slots[slot].key, slots[slot].rank = keys[code], code + 1
        return 0

    cdef inline void claim(self, size_t slot, uint64_t key) noexcept nogil:
        append(&self.keys, &key, 8)
        self.count += 1
        self.slots[slot].key, self.slots[slot].rank = key, self.count

    cdef inline bint spells(self, int32_t code, const uint8_t *text, size_t length) noexcept nogil:
        cdef const size_t *ends = <const size_t *>self.text_ends.data
        cdef size_t start = ends[code - 1] if code else 0
        return ends[code] - start == length and memcmp(self.text.data + start, text, length) == 0

    cdef Py_ssize_t ascend(self, const int64_t[::1] values, int32_t *codes, int32_t *firsts) except -1 nogil:
        """Sorted ids need no table. Numbers the values until one steps down, and gives how many it took."""
        cdef Py_ssize_t i = 0, new = 0
        cdef int64_t *keys
        cdef int64_t last
        reserve(&self.keys, 8 * (values.shape[0] + 1))
        keys = <int64_t *>self.keys.data + self.count
        if self.count:
            last = (keys - 1)[0]
        else:
            last = keys[0] = values[0]
            codes[0] = firsts[0] = 0
            i = new = 1
        while i < values.shape[0] and values[i] >= last:
            keys[new], firsts[new] = values[i], <int32_t>i
            new += values[i] != last
            codes[i] = self.count + <int32_t>new - 1
            last = values[i]
            i += 1
        self.count += <int32_t>new
        self.keys.size += 8 * new
        return i

    cdef int check_room(self, Py_ssize_t size) except -1:
        if self.count + size > INT32_MAX - RUN:
            raise OverflowError("too many distinct values")
        return 0

    def integers(
        self, const int64_t[::1] values not None, int32_t[::1] codes not None, int32_t[::1] firsts not None
    ):
        cdef Py_ssize_t size = values.shape[0], start = 0, stop, i
        cdef int32_t before = self.count
        cdef size_t homes[RUN]
        cdef size_t slot, mask
        self.check_room(size)
        with nogil:
            if size and self.slots == NULL:
                start = self.ascend(values, &codes[0], &firsts[0])
            while start < size:
                stop = min(start + RUN, size)
                self.make_room()
                mask = (<size_t>1 << (64 - self.shift)) - 1
                for i in range(start, stop):
                    homes[i - start] = home(values[i], self.shift)
                    prefetch(self.slots + homes[i - start])
                for i in range(start, stop):
                    slot = homes[i - start]
                    while self.slots[slot].rank and self.slots[slot].key != <uint64_t>values[i]:
                        slot = (slot + 1) & mask
                    if not self.slots[slot].rank:
                        firsts[self.count - before] = <int32_t>i
                        self.claim(slot, values[i])
                    codes[i] = self.slots[slot].rank - 1
                start = stop
        return self.count - before

    def texts(
        self,
        const uint8_t[::1] data not None,
        const int32_t[::1] offsets not None,
        int32_t[::1] codes not None,
        int32_t[::1] firsts not None,
    ):
        cdef Py_ssize_t size = codes.shape[0], start = 0, stop, i, length
        cdef const uint8_t *text = &data[0]
        cdef int32_t before = self.count
        cdef uint64_t keys[RUN]
        cdef size_t homes[RUN]
        cdef size_t slot, mask
        self.check_room(size)
        with nogil:
            while start < size:
                stop = min(start + RUN, size)
                self.make_room()
                reserve(&self.text, offsets[stop] - offsets[start] + 1)
                reserve(&self.text_ends, RUN * sizeof(size_t))
                mask = (<size_t>1 << (64 - self.shift)) - 1
                for i in range(start, stop):
                    length = offsets[i + 1] - offsets[i]
                    keys[i - start] = text_key(text + offsets[i], length, data.shape[0] - offsets[i])
                    homes[i - start] = home(keys[i - start], self.shift)
                    prefetch(self.slots + homes[i - start])
                for i in range(start, stop):
                    slot, length = homes[i - start], offsets[i + 1] - offsets[i]
                    while self.slots[slot].rank and not (
                        self.slots[slot].key == keys[i - start]
                        and (
                            not is_hashed(keys[i - start])
                            or self.spells(self.slots[slot].rank - 1, text + offsets[i], length)
                        )
                    ):
                        slot = (slot + 1) & mask
                    if not self.slots[slot].rank:
                        firsts[self.count - before] = <int32_t>i
                        self.claim(slot, keys[i - start])
                        append(&self.text, text + offsets[i], length * is_hashed(keys[i - start]))
                        append(&self.text_ends, &self.text.size, sizeof(size_t))
                    codes[i] = self.slots[slot].rank - 1
                start = stop
        return self.count - before


def mark_used(const int32_t[::1] codes not None, uint8_t[::1] used not None):
    """Sets `used[code]` for each code, and tells whether all were positions in it."""
    cdef Py_ssize_t i
    cdef bint inside = True
    with nogil:
        for i in range(codes.shape[0]):
            if 0 <= codes[i] < used.shape[0]:
                used[codes[i]] = 1
            else:
                inside = False
    return inside


def recode(const int32_t[::1] codes not None, const int32_t[::1] new not None, int32_t[::1] out not None):
    """`out = new[codes]`, where -1 stays -1. `out` may be `codes`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            out[i] = new[codes[i]] if codes[i] >= 0 else -1
