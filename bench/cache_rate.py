"""The dense log on each instruction set, as a share of the rate at which a core ANDs and counts in cache.

python -m bench.cache_rate [FOLDER]
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import rulewood as rw
from bench.data import find_data
from bench.workloads.assessing import given
from rulewood._kernels import dispatch
from rulewood._runtime.job import Job

_SIMD = Path(__file__).parent.parent / "src/rulewood/_kernels/simd"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch, "rate"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O3", f"-I{_SIMD}", source, *_SIMD.glob("*.c"), "-o", program], check=True)
        limits = dict(map(str.split, subprocess.check_output([program], text=True).splitlines()))
        data = find_data(Path(sys.argv[1]) if sys.argv[1:] else None, Path(scratch), 1)
        case = given(data, data.file("connect", "dense"))
    db = rw.from_onehot(case.matrix)
    rules = rw.assess(db, case.rules)
    # The least work there could be: one pass for each distinct set of two or more items.
    sets = {frozenset(part) for items in case.itemsets for part in (items, items[:-1]) if len(part) > 1}
    words = len(sets) * len(db) / 64 / Job("").threads
    print(
        "| Instruction set | Time | Words a second, per core | In L1 cache | Share |\n|---|--:|--:|--:|--:|"
    )
    for name, limit in limits.items():
        dispatch.activate(name)
        seconds = min(timeit.repeat(lambda: rw.assess(db, rules), number=1, repeat=3))
        rate = words / seconds
        rates = f"{rate / 1e9:.2f}G | {float(limit) / 1e9:.2f}G | {rate / float(limit):.0%}"
        print(f"| {name} | {seconds:.2f} s | {rates} |")


if __name__ == "__main__":
    main()
