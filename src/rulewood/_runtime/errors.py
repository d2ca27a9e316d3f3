"""The errors and the warning that users see."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from contextvars import ContextVar


class InputError(ValueError):
    """Something is wrong with what the caller gave; the message names the place and the fix."""

    __module__ = "rulewood"


class LimitError(InputError):
    """An input or a result is past a stated limit; the message says what to change."""

    __module__ = "rulewood"


class RulewoodWarning(UserWarning):
    """The call went on, but the caller should know something about the data or the result."""

    __module__ = "rulewood"


# Set on a cluster's worker, which gathers warnings for its client.
diverted: ContextVar[list[str] | None] = ContextVar("diverted", default=None)


def warn(message: str) -> None:
    """Warn, blaming the nearest caller outside this package."""
    if (messages := diverted.get()) is not None:
        messages.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "rulewood":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RulewoodWarning, stacklevel=level)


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
