import threading
import time

import pytest

import rulewood as rw
from rulewood._runtime import job as progress
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.job import Job


def test_results_come_in_task_order():
    with Job("test", 4) as job:
        assert job.map(lambda n: time.sleep((9 - n) / 1000) or n, range(10)) == list(range(10))
        assert list(job.stream(str, iter(range(20)))) == [str(n) for n in range(20)]


def test_small_work_starts_no_thread():
    with Job("test") as job:
        assert job.run(threading.get_ident, cost=1000) == threading.get_ident()
        assert job.run(threading.get_ident) != threading.get_ident()


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_stops_the_other_tasks(failing):
    def work(task):
        if task == failing:
            raise KeyError("failed")
        while not job.stop[0]:
            time.sleep(0.001)

    job = Job("test", 2)
    with pytest.raises(KeyError), job:
        job.map(work, range(2))


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_a_bad_thread_count_is_refused(n_jobs):
    with pytest.raises(rw.InputError, match="n_jobs"):
        Job("test", n_jobs)


@pytest.mark.parametrize(("wanted", "shown"), [(True, True), (None, False), (False, False)])
def test_progress_stays_out_of_a_pipe_unless_asked_for(wanted, shown, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with Job("counting", 2, wanted) as job:
        job.map(str, range(3))
    assert ("counting" in capsys.readouterr().err) == shown


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with replacing(path) as draft:
            draft.write_text("half")
            raise OSError("disk full")

    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"):
        fail()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
