"""Seeded damage. RULEWOOD_FUZZ=50 makes every fuzz test run fifty times as many cases."""

import os
import random

EDGES = [0, 1, -1, 63, 64, 65, 255, 2**15, 2**16 - 1, 2**16, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]


def run_cases(check, n_cases):
    """`check(rng)` once per seed; returns the set of its results. A failure names its seed."""
    outcomes = set()
    for seed in range(n_cases * int(os.environ.get("RULEWOOD_FUZZ", "1"))):
        try:
            outcomes.add(check(random.Random(seed)))
        except BaseException as error:
            error.add_note(f"fuzz seed: {seed}")
            raise
    return outcomes


def mutated(data, rng, *, resize=True):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        if data:
            rng.choice([_flip, _edge, _nudge, _copy, *([_cut, _insert, _truncate] if resize else [])])(
                data, rng
            )
    return bytes(data)


def _flip(data, rng):
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def _nudge(data, rng):
    at = rng.randrange(len(data)) // 2 * 2
    data[at] = (data[at] + rng.choice([-1, 1])) % 256


def _edge(data, rng):
    width = rng.choice([2, 4, 8])
    at = rng.randrange(len(data)) // width * width
    data[at : at + width] = (rng.choice(EDGES) % 256**width).to_bytes(width, "little")[: len(data) - at]


def _copy(data, rng):
    length = rng.randint(1, min(32, len(data)))
    source, target = (rng.randint(0, len(data) - length) for _ in range(2))
    data[target : target + length] = data[source : source + length]


def _cut(data, rng):
    at = rng.randrange(len(data))
    del data[at : at + rng.randint(1, 64)]


def _insert(data, rng):
    at = rng.randrange(len(data))
    data[at:at] = rng.randbytes(rng.randint(1, 64))


def _truncate(data, rng):
    del data[rng.randrange(len(data)) :]
