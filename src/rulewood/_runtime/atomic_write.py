"""Writing a file so that a failure leaves the old one."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rulewood._runtime.errors import InputError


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
            draft.replace(target)
        except BaseException:
            _let_move(held)
            draft.unlink(missing_ok=True)
            raise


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
    number = 0
    while True:
        draft = target.with_name(f".{target.name[:50]}.{number}.tmp")
        with suppress(OSError):
            _remove_if_abandoned(draft)
        with suppress(FileExistsError):
            held = draft.open("xb")
            if _hold(held, draft):
                return draft, held
            held.close()
        number += 1


if sys.platform == "win32":
    # An open file can be neither removed nor renamed there, so being open is the lock.

    def _hold(file: BinaryIO, draft: Path) -> bool:
        return True

    def _let_move(held: BinaryIO) -> None:
        held.close()

    def _remove_if_abandoned(draft: Path) -> None:
        draft.unlink()

else:
    import fcntl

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
