from itertools import combinations

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime.job import Job
from tests import brute
from tests.fuzz.mutations import mutated, run_cases
from tests.transactions.forging import STORED, block_of, block_sections, sections_of, write_sections
from tests.transactions.samples import contents, sample

SETS = [list(codes) for size in (1, 2, 3) for codes in combinations(range(6), size)]


@pytest.fixture
def path(tmp_path):
    sample(130).save(tmp_path / "index")
    return tmp_path / "index"


@pytest.fixture
def bare(path):
    """The sections that a file needs beside its blocks."""
    return {"about": b'{"kept": [], "cuts": {}}', "items": sections_of(path.read_bytes())["items"]}


def outcome_of(path):
    """A file is refused, or else every kernel reads the same transactions in it."""
    try:
        db = rw.load(path)
        with Job("") as job:
            baskets = brute.as_lists(db._index.baskets(job))
            counts = db._count(brute.as_sets(SETS), job).tolist()
        assert len(db.items) == 6
        assert db.attributes.num_rows in (0, len(db.ids))
    except rw.InputError:
        return "refused"
    assert counts == [brute.count(baskets, codes) for codes in SETS]
    assert sorted(rw.mine_itemsets(db, min_count=1, max_size=3)["count"]) == sorted(filter(None, counts))
    assert len(db.filter(np.ones(len(db), bool))) == len(baskets)
    return "read"


def random_block(rng):
    """Sound, but unlike what rulewood writes: any item may be a bitset or a list."""
    size = rng.choice([1, 2, 63, 64, 65, 128, 200])
    dense, sparse = {}, {}
    for item in range(6):
        rng.choice([dense, sparse, {}])[item] = sorted(rng.sample(range(size), rng.randint(1, size)))
    return block_of(size, dense, sparse)


def test_damage_is_refused_or_harmless(path):
    original, expected = path.read_bytes(), contents(rw.load(path))

    def check(rng):
        path.write_bytes(mutated(original, rng))
        try:
            found = contents(rw.load(path))
        except rw.InputError:
            return "refused"
        assert found == expected
        return "padding only"

    assert "refused" in run_cases(check, 500)


def test_damaged_sections_with_fresh_checksums(path):
    sections = sections_of(path.read_bytes())

    def check(rng):
        name = rng.choice([name for name in sections if name != "blocks"])
        return outcome_of(write_sections(path, {**sections, name: mutated(sections[name], rng)}))

    assert run_cases(check, 300) == {"refused", "read"}


def test_damaged_blocks_with_fresh_checksums(path, bare):
    def check(rng):
        block, name = random_block(rng), rng.choice(list(STORED))
        data = np.asarray(block[name]).astype(STORED[name]).tobytes()
        block[name] = np.frombuffer(mutated(data, rng, resize=False), STORED[name])
        return outcome_of(write_sections(path, {**bare, **block_sections([random_block(rng), block], 6)}))

    assert run_cases(check, 300) == {"refused", "read"}


def test_unusual_but_sound_blocks(path, bare):
    def check(rng):
        blocks = [random_block(rng) for _ in range(rng.randrange(4))]
        return outcome_of(write_sections(path, {**bare, **block_sections(blocks, 6)}))

    assert run_cases(check, 60) == {"read"}
