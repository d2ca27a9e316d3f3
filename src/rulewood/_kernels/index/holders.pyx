"""Lists the rows that hold each set of a plan, or counts them by group in a table."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.index.count cimport list_block
from rulewood._kernels.index.listener cimport FIRST_NODE, Holders, decode
from rulewood._kernels.index.plan cimport Plan


@cython.final
@cython.internal
cdef class _Lists:
    cdef Buffer rows
    cdef int64_t[::1] starts  # by answer
    cdef int64_t[::1] sizes

    cdef int add(self, Py_ssize_t answer, const Holders *holders) except -1 nogil:
        cdef int64_t start = self.rows.size
        cdef uint16_t *rows = <uint16_t *>self.rows.reserve(start + 64 * holders.words)
        self.starts[answer], self.sizes[answer] = start, decode(holders, rows + start)
        self.rows.size += self.sizes[answer]
        return 0


cdef int _list(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    return (<_Lists>state).add(answer, holders)


def list_holders(
    Plan plan not None,
    block,
    const int64_t[::1] answers not None,
    const int64_t[::1] unless not None,
    task,
):
    """The offsets and the rows of those that hold the plan's `answers[i]`, but not its `unless[i]`."""
    if answers.shape[0] != unless.shape[0]:
        raise ValueError("the answers must come in pairs")
    cdef _Lists lists = _Lists()
    lists.rows = Buffer(sizeof(uint16_t))
    lists.starts, lists.sizes = np.zeros((2, FIRST_NODE + plan.n_nodes), np.int64)
    list_block(plan, block, _list, <void *>lists, task)
    offsets = np.zeros(answers.shape[0] + 1, np.int64)
    rows = np.empty(np.asarray(lists.sizes).take(answers).sum(), np.int32)
    cdef int64_t[::1] ends = offsets
    cdef int32_t[::1] out = rows
    cdef const uint16_t *listed = <const uint16_t *>lists.rows.data
    cdef Py_ssize_t at
    with nogil:
        for at in range(answers.shape[0]):
            ends[at + 1] = ends[at] + _difference(
                listed + lists.starts[answers[at]], lists.sizes[answers[at]],
                listed + lists.starts[unless[at]], lists.sizes[unless[at]], &out[ends[at]],
            )
    return offsets, rows[:ends[answers.shape[0]]]


cdef inline Py_ssize_t _difference(
    const uint16_t *rows, Py_ssize_t n_rows, const uint16_t *others, Py_ssize_t n_others, int32_t *out
) noexcept nogil:
    cdef Py_ssize_t at = 0, other = 0, filled = 0
    cdef int32_t row, other_row
    while at < n_rows and other < n_others:
        row, other_row = rows[at], others[other]
        out[filled] = row
        filled += row < other_row
        at += row <= other_row
        other += other_row <= row
    for other in range(n_rows - at):
        out[filled + other] = rows[at + other]
    return filled + n_rows - at


cdef struct Table:
    const int32_t *groups  # by row
    const int32_t *places  # by answer: its row of the table
    int32_t *counts
    Py_ssize_t n_groups
    uint16_t *rows


def add_to_table(
    Plan plan not None,
    block,
    const int32_t[::1] groups not None,
    const int32_t[::1] places not None,
    int32_t[:, ::1] counts not None,
    task,
):
    """Adds 1 to `counts[places[answer], groups[row]]` for each holder. The groups need no order."""
    if groups.shape[0] != block.size or places.shape[0] != FIRST_NODE + plan.n_nodes:
        raise ValueError("there must be a group for each row, and a place for each answer")
    cdef uint16_t[::1] rows = np.empty(block.size, np.uint16)
    cdef Table table = Table(&groups[0], &places[0], &counts[0, 0], counts.shape[1], &rows[0])
    list_block(plan, block, _add, &table, task)


cdef int _add(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    cdef Table *table = <Table *>state
    cdef int32_t *counts = table.counts + table.places[answer] * table.n_groups
    cdef const int32_t *groups = table.groups
    cdef const uint16_t *rows = table.rows
    cdef Py_ssize_t batch[8]
    cdef Py_ssize_t k, n = decode(holders, table.rows)
    # In batches, for the reason given in batches.pxd.
    while n >= 8:
        for k in range(8):
            batch[k] = groups[rows[k]]
        for k in range(8):
            counts[batch[k]] += 1
        rows += 8
        n -= 8
    for k in range(n):
        counts[groups[rows[k]]] += 1
    return 0
