"""Baskets for the workloads: FIMI files from a folder, or seeded stand-ins."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

from rulewood._runtime.arrays import Array


@dataclass(frozen=True)
class Data:
    files: dict[str, Path]
    scratch: Path
    scale: float  # below 1 only to check quickly that everything runs and agrees

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def file(self, preferred: str, stand_in: str) -> Path:
        return self.files.get(preferred) or _generated(stand_in, self.scratch, self.scale)


def find_data(folder: Path | None, scratch: Path, scale: float) -> Data:
    if folder is None:
        return Data({name: _generated(name, scratch, scale) for name in ("sparse", "dense")}, scratch, scale)
    files = {path.stem: path for path in sorted(folder.glob("*.dat"), key=lambda path: path.name.lower())}
    if not files:
        raise SystemExit(f"{folder} holds no .dat file")
    return Data(files, scratch, scale)


def read_lists(path: Path) -> list[list[int]]:
    with path.open() as lines:
        return [basket for line in lines if (basket := list(map(int, line.split())))]


def read_matrix(path: Path) -> csr_array:
    baskets = read_lists(path)
    items = np.concatenate(baskets)
    offsets = np.cumsum([0, *map(len, baskets)])
    matrix = csr_array((np.ones(len(items), bool), items, offsets))
    matrix.sum_duplicates()
    return matrix


def enlarged(matrix: csr_array, rows: int) -> csr_array:
    """Whole copies up to about `rows`, shuffled, with a tenth of the entries dropped at random."""
    rng = np.random.default_rng(0)
    copies = vstack([matrix] * max(1, round(rows / matrix.shape[0])), format="csr")
    copies = copies[rng.permutation(copies.shape[0])[: 2 * rows]]
    copies.data = rng.random(copies.nnz, np.float32) >= 0.1
    copies.eliminate_zeros()
    return copies


def drawn_itemsets(matrix: csr_array, how_many: int, largest: int) -> list[tuple[int, ...]]:
    """Distinct picks of 2 to `largest` items of one transaction; as a rule, the last is the consequent."""
    rng = np.random.default_rng(1)
    found: dict[tuple[int, ...], None] = {}
    for _ in range(20 * how_many):
        row, size = rng.integers(matrix.shape[0]), rng.integers(2, largest + 1)
        basket = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
        if len(basket) >= size:
            *others, last = rng.permutation(basket)[:size].tolist()
            found[(*sorted(others), last)] = None
        if len(found) == how_many:
            break
    return list(found)


def _generated(name: str, scratch: Path, scale: float) -> Path:
    path = scratch / f"{name}.dat"
    if not path.exists():
        rng = np.random.default_rng(2)
        baskets = (_sparse if name == "sparse" else _dense)(rng, max(500, round(80_000 * scale)))
        path.write_text("".join(" ".join(map(str, basket)) + "\n" for basket in baskets))
    return path


def _sparse(rng: np.random.Generator, n: int) -> list[Array]:
    """A shop: products of Zipf popularity, and two bundles in each basket."""
    popularity = 1 / np.arange(1, 15_001)
    picks = rng.choice(15_000, (n + 3_000, 40), p=popularity / popularity.sum())
    bundles = [row[: rng.integers(2, 5)] for row in picks[n:]]
    return [
        np.unique(np.concatenate([row[: rng.geometric(0.2)], *(bundles[at] for at in chosen)]))
        for row, chosen in zip(picks[:n], rng.integers(3_000, size=(n, 2)), strict=True)
    ]


def _dense(rng: np.random.Generator, n: int) -> list[Array]:
    """Records of 40 three-valued columns, each mostly at its usual value."""
    unusual = rng.random((n, 40)) < np.linspace(0.01, 0.6, 40) * rng.uniform(0.3, 1.5, (n, 1))
    return list(3 * np.arange(40) + unusual * rng.integers(1, 3, (n, 40)))
