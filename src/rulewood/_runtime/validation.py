"""Checks of scalar options, so that every call words its refusals alike."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeVar

import numpy as np

from rulewood._runtime.errors import InputError, option

Choice = TypeVar("Choice")


def check_integer(name: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_float(value: Real) -> float:
    """An integer too large for a float is infinite."""
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


def check_number(
    name: str, value: object, *, least: float = 0, most: float = math.inf, strict: bool = False
) -> float:
    """A real number in [least, most], or in (least, most) if `strict`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = as_float(value)
        if (least < number < most) if strict else (least <= number <= most):
            return number
    if most == math.inf:
        span = f"above {least:g}" if strict else f"of at least {least:g}"
    else:
        span = f"above {least:g} and below {most:g}" if strict else f"from {least:g} to {most:g}"
    raise InputError(f"{option(name)} must be a number {span}, not {value!r}.")


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{option(name)} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: Choice, choices: Collection[Choice]) -> Choice:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{option(name)} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
