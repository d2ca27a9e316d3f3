"""Which cells are numbers or ISO dates in the plain spellings that programs write."""

from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcmp

# The same bits as in _tables/inference/plain_columns.py, which describes them.
cdef enum:
    MISSING = 0
    INTEGER = 1
    POINT = 2
    UNCLEAR_POINT = 4
    COMMA = 8
    UNCLEAR_COMMA = 16
    NAN_TEXT = 32
    DATE = 64
    TIMESTAMP = 128
    OTHER = 256


cdef inline Py_ssize_t skip_digits(const uint8_t *text, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    while at < size and <uint8_t>(text[at] - 48) < 10:
        at += 1
    return at


cdef inline uint16_t date_kind(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    cdef const char *model = b"0000-00-00T00:00:00.000000"
    cdef Py_ssize_t at
    if not (size == 10 or size == 16 or size == 19 or 21 <= size <= 26):
        return OTHER
    for at in range(size):
        if model[at] == 48:
            if <uint8_t>(text[at] - 48) > 9:
                return OTHER
        elif text[at] != model[at] and not (at == 10 and text[at] == 32):
            return OTHER
    return DATE if size == 10 else TIMESTAMP


cdef inline bint is_exponent(const uint8_t *text, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    if text[at] | 32 != c'e' or at + 1 == size:
        return False
    at += 1 + (text[at + 1] == c'-' or text[at + 1] == c'+')
    return 0 < size - at <= 3 and skip_digits(text, at, size) == size


cdef inline uint16_t kind_of(const uint8_t *text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t start, at, end, whole, decimals
    cdef bint unclear
    if size == 0 or (size == 1 and text[0] == c'?'):
        return MISSING
    start = text[0] == c'-'
    at = skip_digits(text, start, size)
    whole = at - start
    if at == 4 and whole == 4 and size >= 10 and text[4] == c'-':
        return date_kind(text, size)
    if whole > 18 or (whole > 1 and text[start] == c'0'):
        return OTHER
    if at == size:
        return INTEGER if whole else OTHER
    if text[at] != c'.' and text[at] != c',':
        if whole:
            return UNCLEAR_POINT if is_exponent(text, at, size) else OTHER
        if size == start + 3 and memcmp(text + start, b"inf", 3) == 0:
            return UNCLEAR_POINT
        return NAN_TEXT if size == 3 and (memcmp(text, b"nan", 3) == 0 or memcmp(text, b"NaN", 3) == 0) else OTHER
    end = skip_digits(text, at + 1, size)
    decimals = end - at - 1
    if decimals == 0 or (end < size and not is_exponent(text, end, size)):
        return OTHER
    unclear = whole == 0 or (decimals == 3 and whole <= 3 and text[start] != c'0')
    if text[at] == c'.':
        return UNCLEAR_POINT if unclear else POINT
    return UNCLEAR_COMMA if unclear else COMMA


def classify(const uint8_t[::1] data not None, const int32_t[::1] offsets not None, uint16_t[::1] kinds not None):
    """Fills `kinds` from the buffers of an Arrow array of text."""
    cdef Py_ssize_t i
    cdef const uint8_t *text = &data[0]
    with nogil:
        for i in range(kinds.shape[0]):
            kinds[i] = kind_of(text + offsets[i], offsets[i + 1] - offsets[i])
