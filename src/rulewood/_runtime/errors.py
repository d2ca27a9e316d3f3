"""The errors and the warning that users see."""

import difflib
import importlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

# Set on a cluster's worker, which gathers warnings for its client.
diverted: ContextVar[list[str] | None] = ContextVar("diverted", default=None)
# Set by the command line: how the running command spells an option, or None where it has no such flag.
spelling: ContextVar[Callable[[str, object], str | None] | None] = ContextVar("spelling", default=None)


class InputError(ValueError):
    """Something is wrong with what the caller gave; the message names the place and the fix.

    It is a `ValueError`.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.mine_rules(rw.from_baskets([["tea"]]), min_support=5)
    Traceback (most recent call last):
    rulewood.InputError: min_support must be a fraction ...
    """

    __module__ = "rulewood"


class LimitError(InputError):
    """An input or a result is past a stated limit; the message says what to change.

    It is an `InputError`.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.mine_itemsets(rw.from_baskets([range(20)]), min_count=1, max_results=1000)
    Traceback (most recent call last):
    rulewood.LimitError: ...
    """

    __module__ = "rulewood"


class RulewoodWarning(UserWarning):
    """The call went on, but the caller should know something about the data or the result.

    Examples
    --------
    >>> import warnings
    >>> import rulewood as rw
    >>> with warnings.catch_warnings(action="ignore", category=rw.RulewoodWarning):
    ...     rw.assess(rw.from_baskets([["tea"]]), ["tea => unknown"])["count"].tolist()
    [0]
    """

    __module__ = "rulewood"


def option(name: str, value: object = ...) -> str:
    """A keyword, or a call, as this user would type it: `sep=';'` in Python, `--sep ";"` as a flag."""
    spell = spelling.get()
    return (spell and spell(name, value)) or (name if value is ... else f"{name}={value!r}")


def warn(message: str, *, unless_from: str | None = None) -> None:
    """Warn, blaming the nearest caller outside this package. A caller in module `unless_from` is spared."""
    if (messages := diverted.get()) is not None:
        messages.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "rulewood":
        frame, level = frame.f_back, level + 1
    if frame is None or frame.f_globals.get("__name__", "") != unless_from:
        warnings.warn(message, RulewoodWarning, stacklevel=level)


@contextmanager
def silenced() -> Iterator[list[str]]:
    """For a trial, whose warnings are not for the user. Gives the list that they go to."""
    before = diverted.set(messages := list[str]())
    try:
        yield messages
    finally:
        diverted.reset(before)


def as_typed(call: str | None = None, **values: object) -> str:
    """Several options, and the reader that takes them, as this user would type them. None is left out."""
    typed = [option(name, value) for name, value in values.items() if value is not None]
    if spelling.get() is not None:  # a log and baskets need no flag but their options
        return " ".join([option(call), *typed] if call in ("from_table", "from_onehot") else typed)
    return f"{call}({', '.join(['source', *typed])})" if call else ", ".join(typed)


def near_matches(name: object, candidates: Iterable[object]) -> list[str]:
    """Up to three candidates that `name` may be a misspelling of, best first."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in candidates}
    return [by_folded[match] for match in difflib.get_close_matches(str(name).strip().casefold(), by_folded)]


def unknown_name(kind: str, name: object, candidates: Iterable[object], *, place: str = "") -> InputError:
    """The error for a column, measure or option that does not exist, with what does."""
    names = [str(candidate) for candidate in candidates]
    message = f"{place + ': ' if place else ''}there is no {kind} {name!r}."
    if near := near_matches(name, names):
        message += f" Did you mean {' or '.join(map(repr, near))}?"
    if names:
        more = f" and {len(names) - 50:,} more" if len(names) > 50 else ""
        message += f" The choices are {', '.join(names[:50])}{more}."
    return InputError(message)


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, which comes with rulewood's '{extra}' extra. Install it with: "
            f'pip install {package}, or from rulewood\'s folder: pip install ".[{extra}]"',
            name=package,
        ) from error
