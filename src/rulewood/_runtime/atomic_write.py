"""Writing a file so that a failure leaves the old one."""

import glob
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import BinaryIO

from rulewood._runtime.errors import InputError

_SECONDS_TO_WAIT = 60
_locked: ContextVar[frozenset[Path]] = ContextVar("locked", default=frozenset())


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty draft beside `path`; it takes that name only if the block ends well.

    What a killed write leaves behind is removed by the next write to the same path.
    """
    target = check_target(path)
    try:
        draft, held = _claim_draft(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    with held:
        try:
            yield draft
            os.fsync(held.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            _let_move(held)
            _move(draft, target)
        except BaseException:
            _let_move(held)
            draft.unlink(missing_ok=True)
            raise


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Wait until no other thread or process holds this lock on `path`. Its holder may take it again."""
    target, deadline = check_target(path), time.monotonic() + _SECONDS_TO_WAIT
    if target in _locked.get():
        yield
        return
    lock = target.with_name(f".{target.name[:60]}.lock")
    try:
        while (held := _claimed(lock)) is None and time.monotonic() < deadline:
            time.sleep(0.05)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    if held is None:
        raise InputError(
            f"another call is writing {path}. Try again when it has ended; if none runs, delete {lock}."
        )
    before = _locked.set(_locked.get() | {target})
    try:
        yield
    finally:
        _locked.reset(before)
        with held, suppress(OSError):  # On Windows the next holder may have taken it already.
            _let_move(held)
            lock.unlink()


def refuse_overwriting(
    inputs: Iterable[str | os.PathLike[str]], outputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """However the paths are spelt or linked. The input "-" is the file behind standard input."""
    named = [path for path in outputs if path]
    if len(set(map(os.path.realpath, named))) < len(named):
        raise InputError("two results would be written to one file. Give each a name of its own.")
    existing = list(filter(os.path.exists, named))
    for source in inputs if existing else ():
        with suppress(OSError):  # It may not exist, or standard input may be no file.
            read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            for path in (path for path in existing if os.path.samestat(read, os.stat(path))):
                raise InputError(f"{path} is being read, and would be overwritten. Write another file.")


def check_target(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file to write, not {type(path).__name__}.")
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device. Give the name of a file.")
    return target


def _claim_draft(target: Path) -> tuple[Path, BinaryIO]:
    """The first numbered draft that no living writer holds, and the open file that holds it."""
    drafts = (target.with_name(f".{target.name[:50]}.{number}.tmp") for number in count())
    return next((draft, held) for draft in drafts if (held := _claimed(draft)))


def _claimed(path: Path) -> BinaryIO | None:
    """A new file that this process holds, unless a living one holds a file of that name."""
    with suppress(OSError):
        _remove_if_abandoned(path)
    with suppress(FileExistsError):
        held = path.open("xb")
        if _hold(held, path):
            return held
        held.close()
    return None


if sys.platform == "win32":
    # An open file can be neither removed nor renamed there, so being open is the lock.

    def _hold(file: BinaryIO, draft: Path) -> bool:
        return True

    def _let_move(held: BinaryIO) -> None:
        held.close()

    def _move(draft: Path, target: Path) -> None:
        """A mapped index cannot be replaced, but it can step aside until its readers have gone."""
        try:
            draft.replace(target)
        except PermissionError:
            aside = target.replace(draft.with_suffix(f".{time.time_ns()}.old"))
            try:
                draft.replace(target)
            except OSError:
                aside.replace(target)
                raise
        for old in target.parent.glob(f".{glob.escape(target.name[:50])}.*.old"):
            with suppress(OSError):
                old.unlink()

    def _remove_if_abandoned(draft: Path) -> None:
        draft.unlink()

else:
    import fcntl

    _move = Path.replace

    def _hold(file: BinaryIO, draft: Path) -> bool:
        try:
            return _lock(file, draft)
        except OSError:
            return True  # A file system without locks, where no other writer can take the draft either.

    def _let_move(held: BinaryIO) -> None:
        """The lock must outlast the renaming."""

    def _remove_if_abandoned(draft: Path) -> None:
        with draft.open("rb+") as file:
            if _lock(file, draft):
                draft.unlink()

    def _lock(file: BinaryIO, draft: Path) -> bool:
        """The lock ends with its process. Until it is taken, another writer may rename or remove the file."""
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(file.fileno()), draft.lstat())
        except (BlockingIOError, FileNotFoundError):
            return False
