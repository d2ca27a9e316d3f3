"""Conditions, values and equations in SQL."""

import math
from collections.abc import Iterable

from rulewood._columns.conditions import value_label
from rulewood._trees.conditions import Condition
from rulewood._trees.export.sql_dialects import Ansi
from rulewood._trees.features import Feature
from rulewood._trees.linear.equations import LinearModel, Term


def all_hold(sql: Ansi, conditions: Iterable[Condition]) -> str:
    return " AND ".join(holds(sql, condition) for condition in conditions)


def holds(sql: Ansi, condition: Condition) -> str:
    """True where the condition holds; elsewhere false or null."""
    missing = is_missing(sql, condition.feature)
    if condition.missing:
        return missing
    if condition.operator == "known":
        test = f"NOT ({missing})"
    else:
        test = (_in_interval if condition.feature.numeric else _among_labels)(sql, condition)
    return f"({test} OR {missing})" if condition.or_missing else test


def is_missing(sql: Ansi, feature: Feature) -> str:
    name = sql.name(feature.name)
    is_nan = sql.is_nan(name) if feature.kind in ("number", "code") else None
    return f"({name} IS NULL OR {is_nan})" if is_nan else f"{name} IS NULL"


def literal(sql: Ansi, value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return sql.number(value) if isinstance(value, float) else repr(value)
    return sql.text(value_label(value))


def equation(sql: Ansi, model: LinearModel, node: int) -> str:
    held = model.equations
    level, floor, ceiling = (float(values[node]) for values in (held.level, held.floor, held.ceiling))
    if not (terms := [_term(sql, model.features[term.column], term) for term in model.terms(node)]):
        return sql.double(min(max(level, floor), ceiling))
    total = "\n    + ".join([sql.double(level), *terms])
    return sql.held_between(total, sql.double(floor), sql.double(ceiling))


def _term(sql: Ansi, feature: Feature, term: Term) -> str:
    coefficient, centre, low, high = map(sql.double, term[2:])
    if term.condition is not None:
        return f"CASE WHEN {holds(sql, term.condition)} THEN {coefficient} ELSE 0 END"
    value = sql.name(feature.name)
    if feature.dated:
        value = sql.seconds(value, zoned=feature.kind == "timestamp_utc")
    cases = f"WHEN {is_missing(sql, feature)} THEN 0 WHEN {value} < {low} THEN {low} - {centre}"
    cases += f" WHEN {value} > {high} THEN {high} - {centre} ELSE {value} - {centre}"
    return f"{coefficient} * CASE {cases} END"


def _in_interval(sql: Ansi, condition: Condition) -> str:
    feature = condition.feature
    name = sql.name(feature.name)
    value = sql.instant(name) if feature.dated else name
    bounds = ((">", condition.above), ("<=", condition.up_to))
    tests = [f"{value} {sign} {_bound(sql, feature, bound)}" for sign, bound in bounds if bound is not None]
    if condition.up_to is None and not feature.dated and (is_nan := sql.is_nan(name)):
        tests.append(f"NOT {is_nan}")
    return " AND ".join(tests)


def _bound(sql: Ansi, feature: Feature, threshold: float) -> str:
    if not (feature.dated and math.isfinite(threshold)):
        return sql.number(float(threshold))
    text, zoned = feature.cut_text(threshold), feature.kind == "timestamp_utc"
    if feature.kind != "day" and " " not in text:
        text += " 00:00:00"
    return sql.time(text + "+00:00" * zoned, zoned)


def _among_labels(sql: Ansi, condition: Condition) -> str:
    kind, column, labels = condition.feature.kind, sql.name(condition.feature.name), condition.labels
    if kind == "date":
        column, values = (
            sql.instant(column),
            [value for label in labels for value in sql.times_equal_to(label)],
        )
    elif kind == "text":
        column, values = sql.exact_text(column), [sql.text(label) for label in labels]
    elif kind == "boolean":
        values = [literal(sql, label == "True") for label in labels]
    else:
        # A decimal literal takes the column's precision, in which a float32's 0.1 is the label's 0.1.
        whole = [label.removeprefix("-").isdecimal() for label in labels]
        values = [
            label if is_whole else Ansi.number(sql, float(label))
            for label, is_whole in zip(labels, whole, strict=True)
        ]
    return f"{column} = {values[0]}" if len(values) == 1 else f"{column} IN ({', '.join(values)})"
