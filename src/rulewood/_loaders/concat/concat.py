"""`concat`: several transactions or saved indexes as one."""

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from rulewood._loaders.concat.blocks import joined_blocks
from rulewood._loaders.concat.columns import JoinedIds, JoinedKept
from rulewood._loaders.concat.items import joined_vocabulary
from rulewood._loaders.concat.parts import Part, open_parts, refuse_differences
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.index_file import open_index
from rulewood._transactions.index_writer import Contents, write_index
from rulewood._transactions.transactions import Transactions


def concat(
    parts: Iterable[Transactions | str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Join transactions or saved indexes, in order, without reading their sources again.

    Positional ids are renumbered. Items, ids and kept columns that are integers in one part and text in
    another become text. Where product tables disagree about an item, the later part's value counts.

    Parameters
    ----------
    parts : list of Transactions or paths
        What to join. A path names a saved index.
    out : path, optional
        Write the result as an index, in bounded memory, and open it from there. It may be one of the parts:
        the old file stays whole until the new one is complete.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        The transactions of every part, in order; with `out`, opened from that file.

    Raises
    ------
    InputError
        An id occurs twice, or the parts differ in kept columns, cuts or transforms, or in having values.

    Examples
    --------
    >>> import rulewood as rw
    >>> monday = rw.from_baskets([["tea", "jam"], ["tea"]])
    >>> tuesday = rw.from_baskets([["tea", "milk"]])
    >>> db = rw.concat([monday, tuesday])
    >>> len(db), db.items
    (3, ['jam', 'milk', 'tea'])
    """
    with Job("joining", n_jobs, progress) as job:
        if out is None:
            return _in_memory(_contents(open_parts(parts), job, copy=True))
        with replacing(out) as draft:
            write_index(draft, _contents(open_parts(parts), job, copy=False))
    return open_index(out)


def _contents(parts: Sequence[Part], job: Job, *, copy: bool) -> Contents:
    has_values = parts[0].db._has_values
    refuse_differences(
        parts,
        lambda db: db._has_values,
        lambda has: f"has {'' if has else 'no '}values",
        f"Read all of them with the option {option('value')}, or none.",
    )
    vocabulary, cuts, kept, ids = (
        joined_vocabulary(parts),
        _joined_cuts(parts),
        JoinedKept(parts),
        JoinedIds(parts),
    )
    ids.refuse_repeats(job)
    blocks = joined_blocks(parts, vocabulary, job, copy=copy)
    return Contents(vocabulary, blocks, ids.tables(), kept.tables(), kept.names, cuts, has_values)


def _joined_cuts(parts: Sequence[Part]) -> Mapping[str, Sequence[float]]:
    cuts: dict[str, tuple[list[float], Part]] = {}
    for part in parts:
        for column, own in part.db.cuts.items():
            first, owner = cuts.setdefault(column, (own, part))
            if own != first:
                raise InputError(
                    f"{owner.name} cuts {column!r} at {first}, but {part.name} at {own}, so their items mean "
                    f"different things. Read every table with the first one's cuts as {option('bins')}."
                )
    return {column: own for column, (own, _) in cuts.items()}


def _in_memory(contents: Contents) -> Transactions:
    checked = list(contents.blocks)
    blocks = [each.block for each in checked]
    item_counts = np.zeros(len(contents.vocabulary), np.int64)
    for block in blocks:
        block.add_counts_to(item_counts)
    index = BlockIndex(
        blocks,
        np.cumsum([0, *(block.size for block in blocks)], dtype=np.int64),
        item_counts,
        tuple(each.checksum for each in checked),
        tuple(each.values_checksum for each in checked) if contents.has_values else None,
    )
    ids, kept = _whole(contents.ids), _whole(contents.kept)
    return Transactions._of(
        contents.vocabulary, index, ids=None if ids is None else ids[0], attributes=kept, cuts=contents.cuts
    )


def _whole(tables: Iterable[pa.Table]) -> pa.Table | None:
    listed = list(tables)
    if len(listed) == 1:  # joining would not copy it out of its file
        listed = [listed[0][:1], listed[0][1:]]
    return pa.concat_tables(listed).combine_chunks() if listed else None
