"""Digests by which a result table tells whether it was computed on these transactions."""

import hashlib

import numpy as np
import pyarrow as pa

from rulewood._transactions.catalogue import Catalogue
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.vocabulary import Vocabulary

_ROWS_AT_ONCE = 1 << 20


def fingerprint(vocabulary: Vocabulary, index: BlockIndex) -> str:
    """Of the items alone. Result files store it as `mined_on`, so it must not change between releases."""
    texts = vocabulary.texts
    digest = hashlib.sha256(repr((len(index), len(texts), index.checksums)).encode())
    if len(texts):
        _, offsets, characters = texts.buffers()
        ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        digest.update(np.diff(ends).data)
        digest.update(characters[ends[0] : ends[-1]])
    return digest.hexdigest()


def context_fingerprint(kept: pa.Table | None, index: BlockIndex, catalogue: Catalogue) -> str:
    """Of the kept columns, the values and the item attributes; empty where there are none."""
    if kept is None and not index.has_values and catalogue.is_empty:
        return ""
    digest = hashlib.sha256(repr((index.value_checksums, catalogue.transforms)).encode())
    for table in (kept, catalogue.attributes):
        digest.update(repr(table is not None and table.column_names).encode())
        for column in () if table is None else table.columns:
            for start in range(0, len(column), _ROWS_AT_ONCE):
                # Copied into one array, so that the bytes do not depend on how the column is chunked.
                part = column.slice(start, _ROWS_AT_ONCE)
                part = part.cast(part.type.value_type) if pa.types.is_dictionary(part.type) else part
                digest.update(pa.record_batch([pa.concat_arrays(part.chunks)], [""]).serialize())
    return digest.hexdigest()
