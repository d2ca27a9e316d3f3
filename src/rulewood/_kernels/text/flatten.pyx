"""Python baskets to flat codes. This reads Python objects, so it holds the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

import numpy as np


@cython.final
@cython.internal
cdef class Growing:
    cdef int32_t[::1] values
    cdef Py_ssize_t size

    def __init__(self):
        self.values = np.empty(256, np.int32)

    cdef inline int append(self, int32_t value) except -1:
        cdef int32_t[::1] grown
        if self.size == self.values.shape[0]:
            grown = np.empty(2 * self.size, np.int32)
            grown[: self.size] = self.values
            self.values = grown
        self.values[self.size] = value
        self.size += 1
        if self.size % 65536 == 0:
            PyErr_CheckSignals()
        return 0

    cdef finished(self):
        return np.asarray(self.values)[: self.size]


def number_baskets(baskets, as_items, as_label):
    """The distinct labels, each basket's size, and its items' positions among the labels.

    `as_items(basket, position)` is asked about any basket but a list, a tuple or a set, and
    `as_label(item, position)` about any item but a str or an int; it gives None for no item.
    """
    cdef Growing sizes = Growing(), codes = Growing()
    cdef dict known = {}
    cdef Py_ssize_t start
    for basket in baskets:
        if type(basket) is not list:
            plain = type(basket) is tuple or type(basket) is set or type(basket) is frozenset
            basket = list(basket if plain else as_items(basket, sizes.size))
        start = codes.size
        for item in <list>basket:
            # Exact types only: True and 1.0 would find the entry of 1.
            if type(item) is not str and type(item) is not int:
                item = as_label(item, sizes.size)
                if item is None:
                    continue
            code = known.get(item)
            if code is None:
                code = known[item] = len(known)
            codes.append(code)
        sizes.append(codes.size - start)
    return list(known), sizes.finished(), codes.finished()
