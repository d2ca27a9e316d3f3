import contextlib
import ctypes
import gc
import sys
import threading

import numpy as np
import psutil
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._search import queries
from tests.guest.calls import CALLS, answer, from_log, in_a_new_process, log
from tests.transactions.forging import block_of, block_sections, sections_of, write_sections

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads and limits memory as Linux does")

MB = 2**20


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def bytes_in_use():
    """Allocated and not freed, by Python, the kernels and Arrow: unlike resident memory, this is exact."""
    # CPython keeps the names of the last 4,096 attributes looked up, and C code makes a new name each time.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    counts = mallinfo().counts
    return counts[4] + counts[7] + pa.total_allocated_bytes() + 64 * sys.getallocatedblocks()


def leaks(call, repeats):
    """Whether memory grows in every round of calls. A cache that fills stops growing."""
    for _ in range(4 if repeats > 10 else 12):
        before = bytes_in_use()
        for _ in range(repeats):
            call()
        if bytes_in_use() - before <= 3_000 + 30 * repeats:
            return False
    return True


def repeat_a_call(name):
    db, process = from_log(log(500)), psutil.Process()
    repeats = 250 if name in ("assess", "mine_rules") else 10
    answer(name, db)
    n_files, n_threads = process.num_fds(), threading.active_count()
    assert not leaks(lambda: CALLS[name](db), repeats)
    # A leak would be one for every call; other libraries' threads may open a file or two meanwhile.
    assert process.num_fds() < n_files + repeats
    assert threading.active_count() < n_threads + repeats


def leak_on_purpose():
    for make in (object, lambda: np.ones(200), lambda: pa.allocate_buffer(64)):
        kept = []
        assert leaks(lambda make=make, kept=kept: kept.append(make()), 250)


needs_glibc = pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc"
)


@needs_glibc
@pytest.mark.parametrize("name", CALLS)
def test_repeated_calls_hold_on_to_nothing(name):
    # The count is the whole process's, so no thread of another test may be there to allocate.
    in_a_new_process(repeat_a_call, name)


@needs_glibc
def test_a_leak_of_one_object_a_call_would_show():
    in_a_new_process(leak_on_purpose)


@contextlib.contextmanager
def room_for(extra_bytes):
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + extra_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_out_of_memory():
    # Mining would otherwise foresee the shortage, and refuse.
    queries.free_bytes = lambda threads: 1 << 50
    db, small = rw.from_baskets([list(range(34))] * 2), from_log(log(500))
    expected = answer("mine_rules", small)
    too_large = [
        lambda: rw.mine_itemsets(db, min_count=1, max_size=9, max_results=10**9),
        lambda: rw.mine_rules(db, min_count=1, max_size=8, max_results=10**9),
        lambda: rw.from_onehot(np.broadcast_to(True, (10**8, 8))),
    ]
    for call in too_large:
        with room_for(300 * MB), pytest.raises(MemoryError):
            call()
        assert answer("mine_rules", small) == expected


def test_a_failed_allocation_is_a_memory_error():
    in_a_new_process(run_out_of_memory)


def test_assessing_a_mapped_index_leaves_most_of_it_on_disk(tmp_path):
    path, rows = tmp_path / "index", np.arange(65_536)
    rw.from_baskets([range(128)]).save(path)
    blocks = block_sections([block_of(len(rows), dict.fromkeys(range(128), rows), {})], 128, repeats=256)
    table = np.frombuffer(blocks["block_table"], np.int64).reshape(256, -1).copy()
    table[:, 0] = np.arange(256) * len(blocks["blocks"])
    blocks |= {"blocks": blocks["blocks"] * 256, "block_table": table.tobytes()}
    write_sections(path, sections_of(path.read_bytes()) | blocks)

    def resident():
        return sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(path))

    db = rw.load(path)
    assert resident() < 16 * MB < 256 * MB < path.stat().st_size
    assert rw.assess(db, [([0, 1], [127])])["count"].tolist() == [256 * 65_536]
    assert 0 < resident() < 128 * MB
    path.unlink()
