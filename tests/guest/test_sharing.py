"""One set of transactions in many threads and processes."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

import rulewood as rw
from tests.guest.calls import CALLS, answer, answers, from_log, in_a_new_process, log

# Two blocks, and enough entries that calls start their pools.
N = 50_000


@pytest.fixture(scope="module")
def expected():
    return answers(from_log(log(N)), n_jobs=1)


@pytest.fixture(params=["in memory", "mapped"])
def db(request, tmp_path):
    """Not yet used, so that its first use is part of the test."""
    db = from_log(log(N))
    db.save(tmp_path / "index")
    return db if request.param == "in memory" else rw.load(tmp_path / "index")


@pytest.mark.every_platform
def test_many_threads_use_one_db(db, expected):
    names = [name for name in reversed(CALLS) for _ in range(2)]
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(lambda name: answer(name, db, n_jobs=3), names))
    assert found == [expected[name] for name in names]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rulewood")]


def test_joblib_hands_a_db_to_other_processes(db, expected):
    names = ["assess_groups", "mine_rules", "tidset"]
    # With so low a threshold, the arrays arrive as read-only maps.
    found = joblib.Parallel(n_jobs=2, max_nbytes=100)(joblib.delayed(answer)(name, db) for name in names)
    assert found == [expected[name] for name in names]


def use_before_and_after_a_fork(folder):
    path = os.path.join(folder, "log.csv")
    log(N).to_pandas().to_csv(path, index=False)
    from_log(log(N)).save(os.path.join(folder, "index"))
    db = rw.load(os.path.join(folder, "index"))

    def everything():
        return answers(db, n_jobs=2), repr(from_log(path)), repr(from_log(path, out=path + ".index"))

    before = everything()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(everything() != before))
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_every_call_works_after_a_fork(tmp_path):
    in_a_new_process(use_before_and_after_a_fork, str(tmp_path))
