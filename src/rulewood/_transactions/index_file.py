"""Opening an index file without reading it."""

import os

from rulewood._transactions.storage.file import IndexFile
from rulewood._transactions.storage.sections import SectionFile, is_index
from rulewood._transactions.transactions import Transactions

__all__ = ["is_index", "open_index"]


def open_index(path: str | os.PathLike[str], *, hold: bool = True) -> Transactions:
    """Without `hold`, the file is open only while a view of it is in use, and must stay in place."""
    return Transactions._in_file(IndexFile(SectionFile(os.fspath(path), hold=hold)))


def _reopened(path: str, identity: int) -> Transactions:
    """Pickles of 0.1 and 0.2 name this."""
    return Transactions._in_file(IndexFile(SectionFile.reopened(path, identity)))
