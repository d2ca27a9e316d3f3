"""The `class_weight` and `costs` parameters, checked against the classes."""

from collections.abc import Callable, Mapping

import numpy as np

from rulewood._columns.conditions import value_label
from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import InputError, option, unknown_name
from rulewood._runtime.validation import check_number

_MOST = 1e25


def class_factors(class_weight: object, classes: Array, labels: Array, weights: Floats | None) -> Floats:
    """The factor on each class's weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels.astype(np.intp), weights)
        return np.asarray(totals.sum() / (len(classes) * totals))
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f"{option('class_weight')} must be 'balanced' or map classes to weights, not {class_weight!r}."
        )
    factors, position = np.full(len(classes), np.nan), _position_finder(classes)
    for name, factor in class_weight.items():
        if (at := position(name)) is not None:
            factors[at] = check_number("class_weight", factor, most=_MOST)
    # As in scikit-learn, a fold may lack a class as long as each class that it has is named.
    for name in class_weight if np.isnan(factors).any() else ():
        if position(name) is None:
            raise unknown_name("class", name, classes.tolist(), place=option("class_weight"))
    if not factors.any():
        raise InputError(f"{option('class_weight')} is zero for every class, which leaves nothing to learn.")
    return np.nan_to_num(factors, nan=1)


def cost_matrix(costs: object, classes: Array) -> Floats:
    """Costs by true class, then predicted class."""
    if not isinstance(costs, Mapping) or not all(isinstance(key, tuple) and len(key) == 2 for key in costs):
        raise InputError(
            f"{option('costs')} must map pairs of a true and a predicted class to costs, not {costs!r}."
        )
    matrix, position = 1 - np.eye(len(classes)), _position_finder(classes)
    for pair, cost in costs.items():
        true, predicted = map(position, pair)
        if true is None or predicted is None:
            raise unknown_name("class", pair[true is not None], classes.tolist(), place=option("costs"))
        matrix[true, predicted] = check_number("costs", cost, most=_MOST)
    return matrix


def _position_finder(classes: Array) -> Callable[[object], int | None]:
    """A class is known by its value or, as on the command line, by its text."""
    by_value = {value: at for at, value in enumerate(classes.tolist())}
    by_text = {value_label(value): at for value, at in by_value.items()}
    return lambda name: by_value.get(name, by_text.get(value_label(name)))
