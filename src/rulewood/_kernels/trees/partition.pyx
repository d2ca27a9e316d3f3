"""Moves a node's rows to its branches. Rows keep their order, so bins are always read forwards."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from rulewood._kernels.memory cimport allocate
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport ABOVE, AT_MOST, NO_NUMBER, Node, Route, Row, Slice
from rulewood._kernels.trees.nodes cimport Nodes, by_leading_integer
from rulewood._kernels.trees.shared_rows cimport SharedRows

cdef enum:
    BLOCK = 1024
    # Merging the shared rows that are alike costs about as much as sending them down this many branches.
    BRANCHES_TO_MERGE = 16
    # Pile b + 1 is branch b's.
    NO_PILE = -1
    SHARED_PILE = 0


cdef int copy_out(Slice *slice) except -1 nogil:
    """Give the slice memory of its own, holding its shared rows too."""
    cdef int64_t i, room = slice.count + slice.n_shared
    cdef Row *rows = <Row *>allocate(2 * room, sizeof(Row))
    memcpy(rows, slice.rows, slice.count * sizeof(Row))
    for i in range(slice.n_shared):
        rows[slice.count] = slice.shared[i]
        rows[slice.count].value *= slice.share
        # A weight that has underflowed leaves no row.
        slice.count += rows[slice.count].value > 0
    free(slice.owned)
    slice.rows, slice.spare, slice.owned, slice.n_shared = rows, rows + room, rows, 0
    return 0


cdef int settle(Slice *slice) except -1 nogil:
    """Take in the shared rows. This waits for a node's turn, or a wide split would copy them all at once."""
    return copy_out(slice) if slice.n_shared else 0


@cython.final
cdef class Dealer:
    """After `reset` and any `route`s, or `follow`, `deal` gives each branch a slice in `parts`.

    A key with no route gets a branch of its own.
    """

    def __cinit__(self, Nodes nodes not None):
        self.nodes = nodes
        self.training = nodes.training
        self.shared = SharedRows(self.training)
        self.parts, self.routes = Buffer(sizeof(Slice)), Buffer(sizeof(Route))
        self.piles, self.keys = Buffer(sizeof(int32_t)), Buffer(sizeof(int32_t))
        self.places = Buffer(sizeof(int64_t))
        cdef int64_t n_keys = self.training.most_bins
        memset(self.piles.reserve(n_keys), NO_PILE, n_keys * sizeof(int32_t))

    cdef Slice *part(self, int64_t branch) noexcept nogil:
        return <Slice *>self.parts.data + branch

    cdef void reset(self) noexcept nogil:
        while self.routes.size:
            (<int32_t *>self.piles.data)[(<Route *>self.routes.pop()).key] = NO_PILE
        self.parts.size = 0

    cdef int route(self, int32_t key, int32_t branch, int32_t child) except -1 nogil:
        (<Route *>self.routes.extend(1))[0] = Route(key, branch, child)
        (<int32_t *>self.piles.data)[key] = branch + 1
        if branch >= self.parts.size:
            self.parts.extend(branch + 1 - self.parts.size)
        self.part(branch).node = child
        return 0

    cdef int follow(self, int64_t node) except -1 nogil:
        """Take the routes that a node already has."""
        cdef const Route *routes = self.nodes.routes_of(node)
        cdef int64_t i
        self.reset()
        for i in range(self.nodes.at(node).n_routes):
            self.route(routes[i].key, routes[i].branch, routes[i].child)
        return 0

    cdef int deal(self, const Slice *slice) except -1 nogil:
        """Deal by the node's column into `slice.spare`, branch after branch; shared rows come first."""
        self._find_piles(slice)
        cdef const int32_t *piles = <const int32_t *>self.keys.data
        cdef int64_t *places = <int64_t *>self.places.zeroed(self.parts.size + 1)
        cdef int64_t i, start, n_shared
        cdef Slice *part
        for i in range(slice.count):
            places[piles[i]] += 1
        start = n_shared = places[SHARED_PILE]
        places[SHARED_PILE] = 0
        for i in range(self.parts.size):
            part = self.part(i)
            part.count, part.rows, part.spare = places[i + 1], slice.spare + start, slice.rows + start
            places[i + 1] = start
            start += part.count
        for i in range(slice.count):
            slice.spare[places[piles[i]]] = slice.rows[i]
            places[piles[i]] += 1
        if n_shared and self.parts.size >= BRANCHES_TO_MERGE:
            # No branch uses the start of either half.
            self._share(slice.rows, self.shared.merge(slice.spare, n_shared, slice.rows))
        elif n_shared:
            self._share(slice.spare, n_shared)
        return 0

    cdef int halve(self, const Slice *slice) except -1 nogil:
        """Deal by a cut where no value is missing: one pass and no branch, as the upper rows stay behind."""
        cdef const Node *node = self.nodes.at(slice.node)
        cdef Row *rows = slice.rows
        cdef Row *lower = slice.spare
        cdef int32_t bins[BLOCK + 1]
        cdef int32_t low = node.low, goes_lower, step
        cdef int64_t i, size, start = 0, n_lower = 0
        cdef Row row
        while start < slice.count:
            size = min(slice.count - start, <int64_t>BLOCK)
            self.training.gather(node.column, rows + start, size, bins)
            # Places are settled ahead, so that no store waits for a comparison (see batches.pxd).
            for i in range(size):
                bins[i] = bins[i] <= low
            bins[size] = 0
            goes_lower = bins[0]
            for i in range(size):
                row, step, goes_lower = rows[start + i], goes_lower, bins[i + 1]
                lower[n_lower] = row
                rows[start + i - n_lower] = row
                n_lower += step
            start += size
        cdef int64_t n_upper = slice.count - n_lower
        self.route(AT_MOST, 0, -1)
        self.route(ABOVE, 1, -1)
        self.part(0)[0] = Slice(-1, n_lower, lower, rows + n_upper, NULL, 0, 0, NULL)
        self.part(1)[0] = Slice(-1, n_upper, rows, lower + n_lower, NULL, 0, 0, NULL)
        return 0

    cdef int link(self, int64_t node) except -1 nogil:
        """Give every new branch a node, and give `node` the routes, in order of key."""
        cdef Route *routes = <Route *>self.routes.data
        cdef int64_t i, n_routes = self.routes.size
        if n_routes == self.nodes.at(node).n_routes:
            return 0
        qsort(routes, n_routes, sizeof(Route), by_leading_integer)
        for i in range(n_routes):
            if self.part(routes[i].branch).node < 0:
                self.part(routes[i].branch).node = self.nodes.add()
            routes[i].child = self.part(routes[i].branch).node
        self.nodes.at(node).routes_start = self.nodes.routes.size
        self.nodes.at(node).n_routes = <int32_t>n_routes
        memcpy(self.nodes.routes.extend(n_routes), routes, n_routes * sizeof(Route))
        return 0

    cdef int _find_piles(self, const Slice *slice) except -1 nogil:
        """Leave each row's pile in `keys`."""
        cdef const Node *node = self.nodes.at(slice.node)
        cdef int32_t *keys = <int32_t *>self.keys.reserve(slice.count)
        cdef int32_t *piles = <int32_t *>self.piles.data
        cdef int32_t low = node.low, missing = self.training.columns[node.column].n_values
        cdef int64_t i
        self.training.gather(node.column, slice.rows, slice.count, keys)
        if self.training.columns[node.column].numeric:
            for i in range(slice.count):
                keys[i] = (keys[i] > low) + (keys[i] == missing)
            missing = NO_NUMBER
        if self.training.settings.c45:
            piles[missing] = SHARED_PILE
        for i in range(slice.count):
            if piles[keys[i]] == NO_PILE:
                self.route(keys[i], <int32_t>self.parts.size, -1)
            keys[i] = piles[keys[i]]
        if self.training.settings.c45:
            piles[missing] = NO_PILE
        return 0

    cdef void _share(self, const Row *shared, int64_t n_shared) noexcept nogil:
        """Each branch takes the shared rows in proportion to the weight that it has."""
        cdef double known = 0
        cdef int64_t branch, i
        cdef Slice *part
        self.shared.forget(shared)
        for branch in range(self.parts.size):
            part = self.part(branch)
            part.shared, part.n_shared, part.share = shared, n_shared, 0
            for i in range(part.count):
                part.share += part.rows[i].value
            known += part.share
        for branch in range(self.parts.size):
            self.part(branch).share /= known
