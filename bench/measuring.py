"""Times one contender in a process of its own, so that its peak memory is its own."""

import ctypes
import gc
import multiprocessing
import pickle
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

import rulewood as rw
from bench.catalogue import MODULES
from bench.workload import Run

# No contender's first call should be charged for an import.
_PRELOADED = "bench.preload"
_MEMORY_CAP = 12 << 30
_SECONDS_OF_REPEATS = 1.0


class Measurement(NamedTuple):
    seconds: float | None = None  # the best of the repeats
    megabytes: float | None = None  # the peak during the first call, above the level before it
    answer: Any = None
    failure: str = ""


def measure(contender: Callable[[Any], Run], input_file: Path, timeout: float) -> Measurement:
    context: Any = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([_PRELOADED, *MODULES])
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(contender, input_file, sender))
    child.start()
    sender.close()
    try:
        message = receiver.recv()
        while not isinstance(message, Measurement):
            # The child says when each call starts, and when it turns to the answer.
            if not receiver.poll(timeout if message == "calling" else None):
                return Measurement(failure=f"over {timeout:g} s")
            message = receiver.recv()
    except EOFError:
        return Measurement(failure="crashed")
    finally:
        child.kill()
        child.join()
    return message


def _child(contender: Callable[[Any], Run], input_file: Path, sender: Connection) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
    import_module(_PRELOADED)
    try:
        sender.send(_repeat(contender(pickle.loads(input_file.read_bytes())), sender))
    except MemoryError:
        sender.send(Measurement(failure="out of memory"))
    except rw.LimitError:
        sender.send(Measurement(failure="refused"))


def _repeat(run: Run, sender: Connection) -> Measurement:
    # Collection slows the tools that make millions of Python objects, and their users can turn it off.
    gc.collect()
    gc.disable()
    before = _reset_peak()
    times: list[float] = []
    megabytes = result = None
    while (
        not times
        or (sum(times) < _SECONDS_OF_REPEATS and len(times) < 20)
        or (len(times) < 2 and times[0] < 3)
    ):
        result = None
        sender.send("calling")
        start = time.perf_counter()
        result = run.call()
        times.append(time.perf_counter() - start)
        if before is not None and megabytes is None:
            megabytes = _status("VmHWM") - before
    sender.send("answering")
    return Measurement(min(times), megabytes, run.answer(result))


def _reset_peak() -> float | None:
    if sys.platform != "linux":
        return None
    # Memory freed while loading would otherwise be reused without showing.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    pa.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def _status(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
