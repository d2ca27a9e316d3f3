import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import free_memory as memory
from rulewood._search import queries
from tests.mining import enumeration
from tests.mining.enumeration import KINDS

MB = 1 << 20


@pytest.fixture
def twins():
    return rw.from_baskets([range(40), range(40)])


def all_but_one(n):
    """Every subset of the items is closed, and all but one are generators."""
    return rw.from_baskets([[item for item in range(n) if item != row] for row in range(n)])


def test_two_equal_baskets(twins):
    for mine in (rw.mine_itemsets, rw.mine_rules):
        with pytest.raises(rw.LimitError, match=r"50,000,000.*higher min_support.*max_size") as error:
            mine(twins, min_count=2)
        assert "closed" in str(error.value)
        assert "top_rules" in str(error.value)
    assert len(rw.mine_itemsets(twins, min_count=2, max_size=2)) == 820
    assert [len(rw.mine_itemsets(twins, min_count=2, kind=kind)) for kind in KINDS[1:]] == [1, 1, 0]
    assert len(rw.mine_rules(twins, min_count=2, non_redundant=True)) == 0


def test_no_max_results_still_stops_at_memory():
    with pytest.raises(rw.LimitError, match="memory"):
        rw.mine_itemsets(rw.from_baskets([range(100)]), min_count=1, max_results=10**30)


@pytest.mark.parametrize("kind", [*KINDS, "rules"])
@pytest.mark.parametrize("shape", ["tiny", "sparse"])
def test_max_results_is_exact(kind, shape):
    baskets, min_count = getattr(enumeration, shape)(np.random.default_rng(0))
    db = rw.from_baskets(baskets)
    mine, options = (
        (rw.mine_rules, {"min_confidence": 1}) if kind == "rules" else (rw.mine_itemsets, {"kind": kind})
    )
    size = len(mine(db, min_count=min_count, **options))
    assert len(mine(db, min_count=min_count, max_results=size, **options)) == size
    with pytest.raises(rw.LimitError, match=f"max_results={size - 1:,} "):
        mine(db, min_count=min_count, max_results=size - 1, **options)


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_an_endless_search_stops_early(kind):
    with pytest.raises(rw.LimitError, match="max_results=100,000 "):
        rw.mine_itemsets(all_but_one(60), min_count=30, kind=kind, max_results=100_000)


def test_a_search_too_deep_is_refused():
    with pytest.raises(rw.LimitError, match="1,000 items deep"):
        rw.mine_itemsets(all_but_one(1_050), min_count=1, kind="closed", n_jobs=1)


def test_every_search_stops_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(queries, "free_bytes", lambda threads: 30 * MB)
    db = all_but_one(60)
    searches = [lambda kind=kind: rw.mine_itemsets(db, min_count=30, kind=kind) for kind in KINDS]
    searches.append(lambda: rw.mine_rules(db, min_count=30))
    searches.append(lambda: rw.mine_rules(all_but_one(15), min_count=1, max_consequent=None))
    searches.append(lambda: rw.top_rules(db, 10**9, max_size=None))
    for search in searches:
        with pytest.raises(rw.LimitError, match="memory"):
            search()


UNDER_A_CAP = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import rulewood as rw
for size, mine in [(40, rw.mine_itemsets), (25, rw.mine_itemsets), (40, rw.mine_rules), (25, rw.mine_rules)]:
    try:
        mine(rw.from_baskets([range(size)] * 2), min_count=2, n_jobs=2)
    except rw.LimitError as error:
        print("memory" if "memory" in str(error) else "results")
print(len(rw.mine_itemsets(rw.from_baskets([range(18)] * 2), min_count=2, n_jobs=2)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
@pytest.mark.slow
def test_under_a_cap_of_two_gigabytes():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["results", "memory", "results", "memory", "262143"], done.stderr


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/jobs/one\n",
            "sys/fs/cgroup/jobs/one/memory.max": "max\n",
            "sys/fs/cgroup/jobs/one/memory.current": "5\n",
            "sys/fs/cgroup/jobs/memory.max": f"{500 * MB}\n",
            "sys/fs/cgroup/jobs/memory.current": f"{450 * MB}\n",
            "sys/fs/cgroup/jobs/memory.stat": f"anon 1\ninactive_file {40 * MB}\nactive_file {10 * MB}\n",
        },
        {
            "proc/self/cgroup": "5:cpu:/other\n4:memory:/not/seen/in/the/container\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{500 * MB}\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{450 * MB}\n",
            "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MB}\n",
        },
        {},
    ],
    ids=["cgroup v2", "cgroup v1", "machine"],
)
def test_free_memory_is_the_least_that_any_limit_leaves(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    if not files:
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * MB))
    assert memory.free_bytes(2) == 100 * MB
    with pytest.raises(rw.LimitError, match="memory"):
        rw.mine_itemsets(rw.from_baskets([range(22)]), min_count=1)


def test_short_rules_show_that_a_low_limit_is_passed(twins):
    with pytest.raises(rw.LimitError, match="more than max_results=1,000 rules"):
        rw.mine_rules(twins, min_count=2, max_results=1000)


def test_a_low_limit_admits_few_rules_of_many_itemsets(monkeypatch):
    db = all_but_one(8)
    monkeypatch.setattr("rulewood._runtime.tuning.FEW_ITEMSETS", 100)
    expected = rw.mine_rules(db, min_count=1, min_confidence=0.85)
    assert len(expected) == 56
    found = rw.mine_rules(db, min_count=1, min_confidence=0.85, max_results=56)
    assert found.to_arrow() == expected.to_arrow()
