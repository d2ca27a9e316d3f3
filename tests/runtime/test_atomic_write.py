import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rulewood as rw
from rulewood._runtime.atomic_write import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links or limits")


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def run(script, path):
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, timeout=120)


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    def interrupted():
        with replacing(tmp_path / "file") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    write(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


@pytest.mark.every_platform
def test_killed_writes_leave_one_draft_which_the_next_write_removes(tmp_path):
    script = """
import os, sys
from rulewood._runtime.atomic_write import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    os._exit(9)
"""
    write(tmp_path / "file", "old")
    for _ in range(3):
        assert run(script, tmp_path / "file").returncode == 9
        assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["half", "old"]
    write(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


def test_a_living_writers_draft_is_left_to_it(tmp_path):
    with replacing(tmp_path / "file") as draft:
        draft.write_text("slow")
        write(tmp_path / "file", "quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


@posix_only
def test_concurrent_writes_leave_one_of_them_whole(tmp_path):
    texts = [letter * 10_000 for letter in "abcdefgh"] * 10
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write(tmp_path / "file", text), texts))
    (only,) = tmp_path.iterdir()
    assert only.read_text() in texts


@posix_only
def test_a_save_that_runs_out_of_room_leaves_the_old_index(tmp_path):
    script = """
import resource, sys
import rulewood as rw
db = rw.from_baskets([[number] for number in range(10_000)])
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
db.save(sys.argv[1])
"""
    rw.from_baskets([["old"]]).save(tmp_path / "index")
    assert "File too large" in run(script, tmp_path / "index").stderr
    assert [rw.load(path).items for path in tmp_path.iterdir()] == [["old"]]


@posix_only
def test_a_link_and_the_permissions_are_kept(tmp_path):
    write(tmp_path / "file", "old")
    (tmp_path / "file").chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    write(tmp_path / "link", "new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_a_long_name_leaves_room_for_the_drafts(tmp_path):
    write(tmp_path / ("é" * 125), "text")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    for path, message in [
        (tmp_path / "no" / "file", "does not exist"),
        (tmp_path, "a folder"),
        (1, "not int"),
    ]:
        with pytest.raises(rw.InputError, match=message):
            write(path, "")
