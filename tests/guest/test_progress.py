import io
import sys

import pytest

from rulewood._runtime import job
from rulewood._runtime import job as progress
from tests.guest.calls import CALLS, answer, from_log, log


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def db():
    return from_log(log(50_000), progress=False)


def written(stream, name, db, **options):
    """What a call writes to standard error once it counts as long."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress, "_QUIET_SECONDS", 0)
        patch.setattr(job, "_CHEAP_NANOSECONDS", 0)
        patch.setattr(sys, "stderr", stream)
        answer(name, db, **options)
    return stream.getvalue()


@pytest.mark.parametrize("name", CALLS)
def test_every_long_call_shows_a_bar_on_a_terminal_and_clears_it(name, db):
    shown = written(Terminal(), name, db)
    assert "step" in shown
    assert not shown.rstrip("\r").rpartition("\r")[2].strip()


@pytest.mark.parametrize("name", ["from_log_out", "assess_groups", "mine_rules", "c45"])
def test_nothing_is_written_to_a_pipe(name, db, capsys):
    assert written(io.StringIO(), name, db) == ""
    assert capsys.readouterr().out == ""


def test_the_caller_may_insist_either_way(db):
    assert written(Terminal(), "assess", db, progress=False) == ""
    assert "step" in written(io.StringIO(), "assess", db, progress=True)
