"""The version stamp in the pickles of public classes. Those of release 0.1 have none, and are version 1."""

from typing import Any

from rulewood._runtime.errors import InputError

VERSION = 3
_KEY = "_rulewood_pickle_version"


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """For `__getstate__`."""
    return {**state, _KEY: VERSION}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    """For `__setstate__`: the state without its stamp, unless a later rulewood wrote it."""
    if (version := state.get(_KEY, 1)) > VERSION:
        raise InputError(
            f"this pickle has format version {version}, but this rulewood reads up to version {VERSION}. "
            "Upgrade rulewood to open it."
        )
    return {name: value for name, value in state.items() if name != _KEY}
