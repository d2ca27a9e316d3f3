"""What the threads of one pass over the antecedents share."""

import numpy as np

from libc.stdlib cimport free

from rulewood._kernels.mining.projection cimport ancestry_of
from rulewood._kernels.mining.nodes cimport reserve
from rulewood._kernels.mining.rule_search.frame cimport EXTENDS, FOLLOWS, Role


cdef class Stage:
    """A search for the rules of `span`, among the root's items, whose `codes` go by rank.

    An antecedent belongs to the branch of its rarest item. Only the branches that `opens` flags are searched,
    and those in which larger rules might be wanted too are flagged in `cut`; both go by code.
    If `per_antecedent` is not 0, only about that many of the best rules of each antecedent are wanted.
    """

    def __init__(self, Root root not None, codes not None, query, span, opens, cut, Py_ssize_t per_antecedent):
        self.opens, self.cut = opens.view(np.uint8), cut.view(np.uint8)
        items = query.items
        self.root, self._arrays = root, [items.ancestors]
        self.codes = self._hold(codes)
        self.min_size, self.max_size, self.max_count = span.min_size, span.max_size, span.max_count
        self.final_size, self.max_consequent = query.max_size, query.max_consequent
        self.non_redundant, self.per_antecedent = query.non_redundant, per_antecedent
        self.has_relations = items.limits_pairs
        self.relations.across, self.relations.within = self._hold(items.across), self._hold(items.within)
        self.relations.ancestry = ancestry_of(items.ancestors)

        cdef const uint8_t[::1] parts = (
            items.in_antecedent[codes] * EXTENDS | items.in_consequent[codes] * FOLLOWS
        ).astype(np.uint8)
        cdef Py_ssize_t rank, n_items = root.node.n_items
        cdef int32_t count
        self.frame.roles = <Role *>reserve(&root.budget.account, &self.frame.role_memory, n_items * sizeof(Role))
        self.frame.min_count = span.min_count
        for rank in range(n_items):
            count = root.node.items[rank].count
            self.frame.roles[rank] = Role(count / <double>root.node.count, count, parts[rank])

    def __dealloc__(self):
        free(self.frame.role_memory.data)

    cdef const int32_t *_hold(self, codes) except? NULL:
        if codes is None or not len(codes):
            return NULL
        cdef const int32_t[::1] held = np.ascontiguousarray(codes)
        self._arrays.append(held)
        return &held[0]

    def resume(self):
        """Let the searchers go on after a pause."""
        self.paused = False
