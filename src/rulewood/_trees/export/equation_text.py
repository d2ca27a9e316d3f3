"""A node's equation as a person reads it."""

import math

from rulewood._columns.conditions import number_text
from rulewood._trees.linear.equations import LinearModel

_DAY = 86_400
_LEAST_DIGITS = 3


def equation_parts(model: LinearModel, node: int) -> list[str]:
    """`12.5`, `+ 0.31*age`, `- 2*[sex=F]`: rounded by no more than a hundredth of the error, each."""
    tolerance = max(model.equations.residual_std[node] / 100, model.tree.impurity[node] / 1e6)
    constant, parts = float(model.equations.level[node]), []
    for term in model.terms(node):
        feature = model.features[term.column]
        if term.condition is not None:
            coefficient, name = _rounded(term.coefficient, tolerance), f"[{term.condition.text}]"
        else:
            unit = _DAY if feature.dated else 1
            origin = term.centre // _DAY * _DAY if feature.dated else 0
            coefficient = _rounded(
                term.coefficient * unit, tolerance * unit / max(term.high / 4 - term.low / 4, 1e-300)
            )
            name = f"days({feature.name} - {feature.cut_text(origin)})" if feature.dated else feature.name
            # The rounded line still passes through the node's means.
            constant -= coefficient * (term.centre - origin) / unit
        parts.append(f"{'-' if coefficient < 0 else '+'} {number_text(abs(coefficient))}*{name}")
    return [number_text(0 if abs(constant) < tolerance else _rounded(constant, tolerance)), *parts]


def equation_text(model: LinearModel, node: int) -> str:
    return " ".join([model.target, "=", *equation_parts(model, node)])


def _rounded(value: float, tolerance: float) -> float:
    tries = (float(f"{value:.{digits}g}") for digits in range(_LEAST_DIGITS, 16))
    return next((near for near in tries if math.isclose(near, value, rel_tol=0, abs_tol=tolerance)), value)
