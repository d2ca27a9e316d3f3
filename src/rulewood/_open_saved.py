"""Opening whatever a `save` wrote."""

import os
import re
from typing import TYPE_CHECKING, TypeAlias, TypeVar, overload

from rulewood._runtime.errors import InputError
from rulewood._transactions.sections import is_index
from rulewood._transactions.transactions import open_index

if TYPE_CHECKING:
    from rulewood._results.tables import Itemsets, Rules
    from rulewood._transactions.transactions import Transactions
    from rulewood._trees.estimators import Estimator
    from rulewood._trees.segments import Segments

Saved: TypeAlias = "Transactions | Estimator | Rules | Itemsets | Segments"
Kind = TypeVar("Kind", bound=Saved)

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"\w+"\s*:')
_RESULT_TABLE = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"rulewood"\s*:\s*\{')


@overload
def load(path: str | os.PathLike[str]) -> Saved: ...
@overload
def load(path: str | os.PathLike[str], kind: type[Kind]) -> Kind: ...
def load(path: str | os.PathLike[str], kind: type | None = None) -> object:
    """Open a saved index as `Transactions`, a saved tree as its estimator, or a result written as JSON.

    An index is memory-mapped: opening is quick at any size, and each part is read and checked when first
    used. No code in a file is ever run.

    Parameters
    ----------
    path : path
        A file that a `save` wrote, or a result's `.json`.
    kind : class, optional
        What the file must hold, such as `Transactions`. A type checker then knows the result's class.

    Returns
    -------
    Transactions, estimator, Segments, Rules or Itemsets
        Whichever the file holds.

    Raises
    ------
    InputError
        The file is damaged, of a newer format or of another kind. Damage deep in an index shows at the first
        call that needs that part.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.from_baskets([["tea", "jam"], ["tea"]]).save("shop.rwi")
    >>> rw.load("shop.rwi", rw.Transactions).items
    ['jam', 'tea']
    """
    if not isinstance(kind, type | None):
        raise InputError(f"kind must be a class, such as Transactions, not {kind!r:.60}.")
    saved = _opened(path)
    if kind and not isinstance(saved, kind):
        raise InputError(f"{os.fspath(path)} holds {type(saved).__name__}, not {kind.__name__}.")
    return saved


def _opened(path: str | os.PathLike[str]) -> object:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved index or model, not {type(path).__name__}.")
    if not os.path.isfile(path):
        fault = "it is not a file" if os.path.exists(path) else "there is no such file"
        raise InputError(f"cannot load {os.fspath(path)}: {fault}.")
    try:
        with open(path, "rb") as file:
            head = file.read(256)
    except OSError as error:
        raise InputError(f"cannot load {os.fspath(path)}: {error.strerror}.") from None
    if is_index(path):
        return open_index(path)
    if _RESULT_TABLE.match(head):
        from rulewood._results.reading import saved_table
        from rulewood._trees.segments import Segments

        return saved_table(os.fspath(path), Segments)
    if _JSON_OBJECT.match(head):
        from rulewood._trees.algorithms import load_model
        from rulewood._trees.estimators import ESTIMATORS

        return load_model(path, ESTIMATORS)
    raise InputError(
        f"{os.fspath(path)} is {'not a saved index or model' if head else 'empty'}. For a file of rules use "
        "read_rules; for data use from_baskets, from_log, from_onehot or from_table."
    )
