"""The index format written a second time, from its description, to take files apart and to forge them."""

import struct
import zlib

import numpy as np

FIELDS = ("dense_items", "dense_counts", "bitsets", "sparse_items", "starts", "lists")
STORED = {
    "bitsets": "<u8",
    "starts": "<i8",
    "dense_items": "<i4",
    "dense_counts": "<i4",
    "sparse_items": "<i4",
    "lists": "<u2",
}


def places_of(data):
    n_sections, start = struct.unpack_from("<IQ", data, 12)
    entries = [struct.unpack_from("<24sQQ", data, start + 48 * at) for at in range(n_sections)]
    return {name.rstrip(b"\0").decode(): (offset, length) for name, offset, length in entries}


def sections_of(data):
    return {name: data[offset : offset + length] for name, (offset, length) in places_of(data).items()}


def write_sections(path, sections, *, version=1, gap=0):
    """A file whose checksums are all right. `gap` bytes, which take no room on disk, follow the header."""
    directory = b""
    with open(path, "wb") as file:
        file.seek(64 + gap)
        for name, data in sections.items():
            checksum = 0 if name == "blocks" else zlib.crc32(data)
            directory += struct.pack("<24sQQI4x", name.encode(), file.tell(), len(data), checksum)
            file.write(data + bytes(-len(data) % 64))
        header = struct.pack("<8sIIQ", b"\x89RWI\r\n\x1a\n", version, len(sections), file.tell())
        file.write(directory)
        file.seek(0)
        file.write(header + struct.pack("<I", zlib.crc32(header + directory)))
    return path


def block_of(size, dense, sparse):
    """The arrays of a block in which each item of the two dicts is in the given rows."""
    bits = np.zeros((len(dense), -(-size // 64) * 64), bool)
    for at, rows in enumerate(dense.values()):
        bits[at, rows] = True
    return {
        "size": size,
        "dense_items": list(dense),
        "dense_counts": bits.sum(axis=1),
        "bitsets": np.packbits(bits, axis=1, bitorder="little").view("<u8"),
        "sparse_items": list(sparse),
        "starts": np.cumsum([0, *map(len, sparse.values())]),
        "lists": [row for rows in sparse.values() for row in rows],
    }


def block_sections(blocks, n_items, *, repeats=1):
    """The sections that hold blocks, with checksums and counts to match whatever is in them."""
    data, table, item_counts = b"", [], np.zeros(n_items, np.int64)
    value_checksums = []
    for block in blocks:
        arrays = {name: np.asarray(block[name]).astype(kind) for name, kind in STORED.items()}
        checksum = block["size"]
        for name in FIELDS:
            checksum = zlib.crc32(arrays[name].tobytes(), checksum)
        counts = np.concatenate([arrays["dense_counts"], np.diff(arrays["starts"])])
        items = np.concatenate([arrays["dense_items"], arrays["sparse_items"]])
        np.add.at(item_counts, items % n_items, counts)
        lengths = [len(arrays[name]) for name in ("dense_items", "sparse_items", "lists")]
        table.append([len(data), block["size"], *lengths, counts.sum(), checksum])
        bitsets, *others = (array.tobytes() for array in arrays.values())
        values = np.asarray(block.get("values", []), "<f8").tobytes()
        value_checksums += [zlib.crc32(values)] if "values" in block else []
        data += b"".join([bitsets, values, *others])
        data += bytes(-len(data) % 64)
    return {
        "blocks": data,
        "block_table": np.array(table, "<i8").tobytes() * repeats,
        "item_counts": (item_counts * repeats).astype("<i8").tobytes(),
        **({"value_checksums": np.array(value_checksums, "<i8").tobytes()} if value_checksums else {}),
    }
