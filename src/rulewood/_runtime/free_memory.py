"""The cores and the memory that this process may use, within its limits and its control groups."""

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from rulewood._runtime.errors import LimitError

_ROOT = Path("/")
# Asking the system takes longer than a small call does.
_ALWAYS_FITS = 16 << 20

# A thread reserves address space for its stack and for an arena of the allocator.
_ADDRESSES_PER_THREAD = 80 << 20
# By version of control groups: the limit, the usage, and the prefix of totals in memory.stat.
_MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    2: ("memory.max", "memory.current", ""),
}
_CPU_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def usable_cores() -> int:
    """As joblib counts them, whose import takes longer than a small job."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("LOKY_MAX_CPU_COUNT", "")
    return max(1, min([allowed, *_cpu_quotas(), *([int(asked)] if asked.isdecimal() else [])]))


def free_bytes(threads: int) -> int:
    """The least that the machine, the process's limits and its control groups leave."""
    return max(
        0, min(*_left_in_machine(), *_left_by_ulimit(threads), *_left_in_cgroups(), sys.maxsize, 1 << 62)
    )


def fits(n_bytes: float, threads: int) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= free_bytes(threads)


def require_memory(n_bytes: float, threads: int, what: str, advice: str) -> None:
    """Refuse at once what would not fit."""
    if not fits(n_bytes, threads):
        raise LimitError(
            f"{what} would take {n_bytes / 2**20:,.0f} MB of memory, "
            f"but {free_bytes(threads) / 2**20:,.0f} MB are free. {advice}"
        )


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _field(text: str, name: str) -> int:
    match = re.search(rf"^{name}:?\s+(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0


def _left_in_machine() -> Iterator[int]:
    import psutil

    yield psutil.virtual_memory().available


def _left_by_ulimit(threads: int) -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            left = limit - _field(_text(_ROOT / "proc/self/status"), used) * 1024
            yield max(left // 2, left - threads * _ADDRESSES_PER_THREAD)


def _left_in_cgroups() -> Iterator[int]:
    for folder, version in _cgroups("memory"):
        limit_file, usage_file, prefix = _MEMORY_FILES[version]
        limit, usage = _text(folder / limit_file).strip(), _text(folder / usage_file).strip()
        if limit.isdigit() and usage.isdigit():
            # Cached files count as usage, but give way when memory is needed.
            stat = _text(folder / "memory.stat")
            cached = _field(stat, f"{prefix}inactive_file") + _field(stat, f"{prefix}active_file")
            yield int(limit) - max(0, int(usage) - cached)


def _cpu_quotas() -> Iterator[int]:
    for folder, version in _cgroups("cpu"):
        quota_and_period = " ".join(_text(folder / name) for name in _CPU_FILES[version])
        if match := re.fullmatch(r"(\d+)\s+(\d+)\s*", quota_and_period):
            yield math.ceil(int(match[1]) / int(match[2]))


def _cgroups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folder and the version of each control group that holds this process, from the innermost."""
    for controllers, group in re.findall(r"(?m)^\d+:(.*?):/(.*)$", _text(_ROOT / "proc/self/cgroup")):
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (
                (mount / level, 1 if controllers else 2) for level in (Path(group), *Path(group).parents)
            )
