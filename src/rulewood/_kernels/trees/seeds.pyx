"""Nodes that one task leaves for another to grow."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from rulewood._kernels.memory cimport allocate
from rulewood._kernels.trees.layout cimport Slice
from rulewood._kernels.trees.training cimport Training

import numpy as np


@cython.final
cdef class Seed:
    """A node to grow in a task of its own. `node` is its place in the task that left it.

    If it `lacks_histogram`, other tasks `count` its rows first, and it must `adopt` their sum.
    """

    def __dealloc__(self):
        release(&self.bud)

    @property
    def lacks_histogram(self):
        return self.bud.awaited

    def count(self, int64_t start, int64_t stop):
        """The histogram of a run of its rows."""
        cdef Training training = self.training
        histogram = np.zeros(training.histogram_size, np.int32 if training.settings.counted else np.float64)
        cdef size_t address = histogram.ctypes.data
        with nogil:
            training.accumulate(
                self.bud.slice.rows + start, stop - start, self.bud.histogram.centre, 1, <void *>address
            )
        return histogram

    def adopt(self, bytes histogram not None):
        self.bud.histogram.stats, self.bud.awaited = allocate(len(histogram), 1), False
        memcpy(self.bud.histogram.stats, <const char *>histogram, len(histogram))
        if self.sibling is not None:
            self.training.subtract(self.sibling.bud.histogram.stats, self.bud.histogram.stats)


def root(Training training not None, double centre):
    """The seed of the whole tree. Targets are summed as deviations from `centre`."""
    cdef Seed seed = Seed()
    seed.training, seed.size = training, training.n_rows
    seed.bud.slice = Slice(0, seed.size, training.rows, training.rows + seed.size, NULL, 0, 0, NULL)
    seed.bud.histogram.centre, seed.bud.parted_column = centre, -1
    seed.bud.awaited = training.histogram_size > 0
    return seed
