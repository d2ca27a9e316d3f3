"""The records that the growing kernels read and write; they mirror the structs in _kernels/trees."""

from typing import NamedTuple

import numpy as np

from rulewood._runtime.arrays import Array


def _record(**groups: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in groups.items() for name in names.split()], align=True)


ROW = _record(int32="index label", float64="value")
COLUMN = _record(int64="offset", int32="n_values numeric in_mean")
NODE = _record(
    float64="weight impurity summary",
    int64="cells_start routes_start scores_start",
    int32="n_cells n_routes n_scores column low high",
)
CELL = _record(float64="weight", int32="label")
ROUTE = _record(int32="key branch child")
OUTLIER = _record(float64="value", int32="row column")
SCORE = _record(float64="score", int32="column", uint16="low high")


class Records(NamedTuple):
    """Nodes, and the pools that they point into. Node 0 is the root; it may not reach all the others."""

    nodes: Array
    cells: Array
    routes: Array
    scores: Array


def joined(pieces: list[tuple[bytes, ...]], grafts: list[tuple[int, int]]) -> Records:
    """One tree from those of many tasks. Piece i + 1 takes the place of the (piece, node) in `grafts[i]`."""
    kinds = (NODE, CELL, ROUTE, SCORE)
    pools = list(zip(*pieces, strict=True))
    records = Records(
        *(np.frombuffer(bytearray().join(pool), kind) for pool, kind in zip(pools, kinds, strict=True))
    )
    if not grafts:
        return records
    sizes = np.array([[len(part) for part in pool] for pool in pools]) // [[kind.itemsize] for kind in kinds]
    starts = np.cumsum(sizes, axis=1) - sizes
    for pool, field in enumerate(("cells_start", "routes_start", "scores_start"), 1):
        records.nodes[field] += np.repeat(starts[pool], sizes[0])
    homes, places = np.array(grafts).T
    moved = np.arange(len(records.nodes))
    moved[starts[0][homes] + places] = starts[0][1:]
    records.routes["child"] = moved[records.routes["child"] + np.repeat(starts[0], sizes[2])]
    return records


def gather_runs(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The offsets of these runs of a pool once they are laid end to end, and their positions in the pool."""
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
