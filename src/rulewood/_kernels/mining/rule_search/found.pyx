"""The rules that one thread has found since its last pause."""

import numpy as np

from libc.string cimport memcpy

from rulewood._kernels.sorting cimport sort_codes


cdef class FoundRules:
    def __cinit__(self):
        self.antecedents, self.consequents = Buffer(sizeof(int32_t)), Buffer(sizeof(int32_t))
        self.numbers = Buffer(6 * sizeof(int64_t))

    cdef int add(
        self, const int32_t *path, Py_ssize_t n_antecedent, Py_ssize_t size, int64_t count, int64_t x, int64_t y,
        int64_t branch,
    ) except -1 nogil:
        """The path holds the antecedent and then the consequent, each in any order."""
        cdef int64_t *numbers = <int64_t *>self.numbers.extend(1)
        numbers[0], numbers[1] = n_antecedent, size - n_antecedent
        numbers[2], numbers[3], numbers[4], numbers[5] = count, x, y, branch
        _copy_sorted(<int32_t *>self.antecedents.extend(n_antecedent), path, n_antecedent)
        _copy_sorted(<int32_t *>self.consequents.extend(size - n_antecedent), path + n_antecedent, size - n_antecedent)
        return 0

    def take(self):
        """Removes the rules. Returns the codes of each side, and six rows of numbers with a column for each rule.

        They are the two sides' sizes, the rule's count, the two sides' counts, and the root's branch.
        """
        taken = (
            np.frombuffer(self.antecedents.to_bytes(), np.int32),
            np.frombuffer(self.consequents.to_bytes(), np.int32),
            np.frombuffer(self.numbers.to_bytes(), np.int64).reshape(-1, 6).T.copy(),
        )
        self.antecedents.size = self.consequents.size = self.numbers.size = 0
        return taken


cdef inline void _copy_sorted(int32_t *out, const int32_t *codes, Py_ssize_t size) noexcept nogil:
    memcpy(out, codes, size * sizeof(int32_t))
    sort_codes(out, size)
