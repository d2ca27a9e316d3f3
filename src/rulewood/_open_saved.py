"""Opening whatever a `save` wrote."""

import os
import re
from typing import Any

from rulewood._runtime.errors import InputError
from rulewood._transactions.index_file import open_index
from rulewood._transactions.sections import MAGIC

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"\w+"\s*:')


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved index as `Transactions`, or a saved tree as its fitted estimator.

    An index is memory-mapped: opening is quick at any size, and each part is read and checked when
    first used. No code in a file is ever run. A file that is damaged, of a newer format or of
    another kind raises `InputError`; for damage deep in an index, at the first call that needs that part.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved index or model, not {type(path).__name__}.")
    if not os.path.isfile(path):
        fault = "it is not a file" if os.path.exists(path) else "there is no such file"
        raise InputError(f"cannot load {os.fspath(path)}: {fault}.")
    try:
        head = _head(path)
    except OSError as error:
        raise InputError(f"cannot load {os.fspath(path)}: {error.strerror}.") from None
    if _begins_an_index(head):
        return open_index(path)
    if _JSON_OBJECT.match(head):
        from rulewood._estimators.load_json import load_model

        return load_model(path)
    raise InputError(
        f"{os.fspath(path)} is {'not a saved index or model' if head else 'empty'}. For a file of rules use "
        "read_rules; for data use from_baskets, from_log, from_onehot or from_table."
    )


def is_index(path: str | os.PathLike[str]) -> bool:
    """Whether the file is, or was before some damage, a saved index. A pipe is left unread."""
    return os.path.isfile(path) and os.access(path, os.R_OK) and _begins_an_index(_head(path))


def _head(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return file.read(256)


def _begins_an_index(head: bytes) -> bool:
    return head.startswith(MAGIC[:4])
