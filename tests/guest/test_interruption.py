"""Ctrl-C, in calls that would run for a minute or for ever.

The clock is the process's CPU time, which a busy machine does not stretch.
"""

import itertools
import signal
import threading
import time
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from tests.guest.calls import RULES, answer, from_log, log

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")

SECONDS_BEFORE = 0.4
MOST_SECONDS_AFTER = 3


def endless_log():
    table = log(20_000)
    return pa.RecordBatchReader.from_batches(table.schema, itertools.cycle(table.to_batches()))


@cache
def wide():
    return from_log(log(30_000, 120, 0.5))


def many_rules(size, how_many):
    drawn = np.random.default_rng(0).random((how_many, 120)).argpartition(size)[:, :size].tolist()
    return [(items[1:], items[:1]) for items in drawn]


def long_call(name):
    """The function, its arguments and its options, all made before the clock starts."""
    match name:
        case "from_log_out":
            return from_log, [endless_log()], {"out": "index"}
        case "generalized_lift":
            return rw.generalized_lift, [wide(), [left for left, _ in many_rules(15, 300)]], {"q": 5}
        case "improvement":
            return rw.improvement, [wide(), many_rules(15, 1_000)], {}
        case "intervals":
            return rw.intervals, [wide(), many_rules(2, 50_000)], {"measure": "lift", "cluster": "customer"}
        case "permutation_test":
            return rw.permutation_test, [wide(), RULES], {"rounds": 10_000}
        case "mine_itemsets":
            return rw.mine_itemsets, [wide()], {"min_count": 250, "kind": "maximal"}
        case "mine_rules":
            return rw.mine_rules, [wide()], {"min_count": 200, "min_confidence": 0.99}
        case "top_rules":
            return rw.top_rules, [wide(), 10], {"rank_by": "lift", "min_count": 100, "max_size": 7}


@pytest.fixture
def interrupt_soon():
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_PROF, SECONDS_BEFORE)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "name",
    [
        "from_log_out",
        "generalized_lift",
        "improvement",
        "intervals",
        "permutation_test",
        "mine_itemsets",
        "mine_rules",
        "top_rules",
    ],
)
def test_a_long_call_stops_and_leaves_nothing_behind(name, n_jobs, interrupt_soon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = from_log(log(200))
    expected = answer(name, small)
    function, arguments, options = long_call(name)
    started = time.process_time()
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        function(*arguments, **options, n_jobs=n_jobs)
    assert time.process_time() - started < SECONDS_BEFORE + MOST_SECONDS_AFTER
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rulewood")]
    assert not list(tmp_path.iterdir())
    assert answer(name, small) == expected
