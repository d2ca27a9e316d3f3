"""A model as one SQL expression, and conditions as SQL."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from rulewood._columns.features import TRUTHS, Condition, Feature, meaning
from rulewood._columns.kinds import value_label
from rulewood._runtime.arrays import Floats
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._trees.export.sql_dialects import Ansi, dialect_named
from rulewood._trees.inputs import class_position
from rulewood._trees.models import (
    Committee,
    Fitted,
    LinearModel,
    Model,
    RuleList,
    Schema,
    Term,
    branch_conditions,
)

# SQLite refuses an expression more than 1,000 deep, and each level adds at most one AND.
MOST_DEPTH = 500
MOST_CHARACTERS = 200_000_000
# A longer sum is bracketed in parts, for the same reason.
_LONGEST_SUM = 50
# Before version 3.46, SQLite's parser has room for about 20 nested CASEs.
_MOST_NESTED = 10


def to_sql(model: Fitted, dialect: object, probability_of: object) -> str:
    sql, wanted = dialect_named(dialect), None
    if probability_of is not None:
        if model.classes is None:
            raise InputError(f"{option('probability_of')} needs classes, but this model predicts numbers.")
        wanted = class_position(probability_of, model.classes, "probability_of")
    if isinstance(model, Committee):
        return _committee(sql, model, wanted)
    results = _results(sql, model, wanted)
    if isinstance(model, RuleList):
        tests = [all_hold(sql, rule) for rule in model.rules]
        whole = _case(list(zip(tests, results, strict=False)), results[-1])
    elif model.shares_missing and len(model.tree) > 1:
        leaves = [(test, results[at]) for at, test in _node_tests(sql, model) if model.tree.is_leaf[at]]
        shares = _blended_shares(sql, model)
        whole = _case(leaves, _best_class(sql, model, shares) if wanted is None else shares[wanted])
    else:
        is_leaf, parent = model.tree.is_leaf, model.tree.parent
        cases = [
            (test, results[at])
            for at, test in _node_tests(sql, model)
            if is_leaf[at] or results[at] != results[parent[at]]
        ]
        whole = _case(cases, results[0])
    return sql.as_double(whole) if model.classes is None or wanted is not None else whole


def _results(sql: Ansi, model: Model | RuleList, wanted: int | None) -> list[str]:
    """What each node or rule gives: its prediction, or the probability of the `wanted` class."""
    if isinstance(model, LinearModel):
        return [_equation(sql, model, node) for node in range(len(model.tree))]
    if wanted is None:
        return [_literal(sql, value) for value in model.predictions.tolist()]
    if model.probabilities is not None:
        return list(map(sql.double, model.probabilities[:, wanted].tolist()))
    assert isinstance(model, Model)
    tree = model.tree
    weights = tree.weight_of(np.full(len(tree), wanted))
    return list(map(sql.double, (weights / tree.weight).tolist()))


def _case(cases: list[tuple[str, str]], otherwise: str) -> str:
    lines = "".join(f"  WHEN {test} THEN {result}\n" for test, result in cases or [("1 = 1", otherwise)])
    return f"CASE\n{lines}  ELSE {otherwise}\nEND"


def _node_tests(sql: Ansi, model: Model) -> list[tuple[int, str]]:
    """Each node but the root, after its branches, so that it takes the rows that no branch does."""
    depths = model.tree.depth.tolist()
    _check_depth(model)
    tests: list[tuple[int, str]] = []
    waiting: list[tuple[int, str]] = []
    for node, path in enumerate(model.paths()):
        tests += reversed(waiting[depths[node] :])
        waiting[depths[node] :] = [(node, all_hold(sql, path))]
    return [*tests, *reversed(waiting[1:])]


def _best_class(sql: Ansi, model: Schema, scores: list[str]) -> str:
    """The class with the greatest score; the first, on a tie."""
    assert model.classes is not None
    *classes, last = (_literal(sql, value) for value in model.classes.tolist())
    in_pairs = sql.compares_in_pairs(len(scores))
    _check_length(sum(map(len, scores)) * (len(classes) if in_pairs else 2))
    if in_pairs:
        tests = [
            " AND ".join(f"{scores[at]} >= {other}" for other in scores[at + 1 :])
            for at in range(len(classes))
        ]
        return _case(list(zip(tests, classes, strict=True)), last)
    chosen = _case(list(zip(scores, classes, strict=False)), last)
    return f"CASE {sql.greatest(scores)}{chosen.removeprefix('CASE')}"


def _nested_case(sql: Ansi, model: Model) -> Callable[[list[str]], str]:
    """From each node's result to the tree. This is harder to read than the flat form, but far shorter."""
    tests = ["", *(_holds(sql, condition) for condition in branch_conditions(model))]
    children = model.tree.children()

    def flat(node: int, path: str, results: list[str]) -> Iterator[tuple[str, str]]:
        for child in children[node]:
            yield from flat(child, f"{path}{tests[child]} AND ", results)
            yield path + tests[child], results[child]

    def nested(results: list[str], node: int = 0, depth: int = 0) -> str:
        if not children[node]:
            return results[node]
        if depth == _MOST_NESTED:
            return _case(list(flat(node, "", results)), results[node])
        return _case([(tests[at], nested(results, at, depth + 1)) for at in children[node]], results[node])

    return nested


def _committee(sql: Ansi, model: Committee, wanted: int | None) -> str:
    n_classes, cases = len(model.class_labels), []
    for member in model.members:
        _check_depth(member)
        cases.append(_nested_case(sql, member))
    pairs = list(zip(cases, model.votes, strict=True))
    _check_length(length := n_classes * sum(len(case(["0"] * len(votes))) for case, votes in pairs))

    def by_member(value: Callable[[Floats], Floats]) -> list[str]:
        return [sql.as_double(case(list(map(sql.double, value(votes).tolist())))) for case, votes in pairs]

    def score(label: int) -> str:
        return _sum(by_member(lambda votes: votes[:, label]))

    def odds(label: int, against: int) -> str:
        """The exponential of a difference of scores is a product, and not every database has EXP."""
        return _sum(by_member(lambda votes: np.exp(votes[:, label] - votes[:, against])), "*")

    labels = range(n_classes)
    if wanted is not None:
        return f"1e0 / {_sum(['1e0', *(odds(label, wanted) for label in labels if label != wanted)])}"
    if model.costs is None:
        return _best_class(sql, model, list(map(score, labels)))
    _check_length(n_classes * length)
    # The odds are the probabilities but for a common factor, so the expected costs compare alike.
    chances = ["1e0", *(odds(label, 0) for label in labels[1:])]
    gains = [
        _sum([f"{sql.double(-cost)} * {chance}" for cost, chance in zip(costs, chances, strict=True) if cost])
        for costs in model.costs.T.tolist()
    ]
    return _best_class(sql, model, gains)


def _blended_shares(sql: Ansi, model: Model) -> list[str]:
    """Each class's probability, where a missing value sends a row down every branch in proportion."""
    tree, conditions, children = model.tree, branch_conditions(model), model.tree.children()
    weights, starts = tree.weight.tolist(), tree.cell_offsets.tolist()
    sizes = np.ones(len(tree), np.int64)
    sums: dict[int, dict[int, str]] = {}
    for node in reversed(range(len(tree))):
        cells = slice(starts[node], starts[node + 1])
        own = zip(tree.cell_labels[cells].tolist(), tree.cell_weights[cells].tolist(), strict=True)
        sums[node] = shares = {label: sql.double(weight / weights[node]) for label, weight in own}
        if not children[node]:
            continue
        sizes[node] += sizes[children[node]].sum()
        feature = model.features[tree.column[node]]
        missing, parts = _is_missing(sql, feature), {label: list[str]() for label in shares}
        # The largest branch goes first, where its brackets take least of a parser's stack.
        for child in sorted(children[node], key=lambda child: -sizes[child]):
            share, test = sql.double(weights[child] / weights[node]), _holds(sql, conditions[child - 1])
            part = sql.as_double(f"CASE WHEN {missing} THEN {share} WHEN {test} THEN 1 ELSE 0 END")
            for label, below in sums.pop(child).items():
                parts.setdefault(label, []).append(f"{below} * {part}")
        if not feature.numeric:
            keys = tuple(tree.route_keys[slice(*tree.route_offsets[node : node + 2])].tolist())
            routed = _holds(sql, replace(conditions[node], value=keys, or_missing=True))
            for label, share in shares.items():
                parts[label].append(f"CASE WHEN {routed} THEN 0 ELSE {share} END")
        sums[node] = {label: _sum(own_parts) for label, own_parts in parts.items()}
    return [sums[0].get(label, "0") for label in range(len(model.class_labels))]


def _sum(terms: list[str], sign: str = "+") -> str:
    while len(terms) > _LONGEST_SUM:
        terms = [_sum(terms[at : at + _LONGEST_SUM], sign) for at in range(0, len(terms), _LONGEST_SUM)]
    return "(" + (f"\n    {sign} ".join(terms) or "0") + ")"


def _check_depth(model: Model) -> None:
    if (depth := int(model.tree.depth.max())) > MOST_DEPTH:
        raise LimitError(
            f"this tree is {depth:,} levels deep, and SQL takes {MOST_DEPTH}. "
            f"Fit it with {option('max_depth')}."
        )


def _check_length(n_characters: int) -> None:
    if n_characters > MOST_CHARACTERS:
        raise LimitError(
            f"the SQL for this model would take more than {MOST_CHARACTERS:,} characters. Fit it with "
            f"{option('max_depth')}, fewer trials or fewer classes."
        )


def all_hold(sql: Ansi, conditions: Iterable[Condition]) -> str:
    return " AND ".join(_holds(sql, condition) for condition in conditions)


def _holds(sql: Ansi, condition: Condition) -> str:
    """True where the condition holds; elsewhere false or null."""
    missing = _is_missing(sql, condition.feature)
    if condition.missing:
        return missing
    if condition.operator == "known":
        test = f"NOT ({missing})"
    else:
        test = (_in_interval if condition.feature.numeric else _among_labels)(sql, condition)
    return f"({test} OR {missing})" if condition.or_missing else test


def _is_missing(sql: Ansi, feature: Feature) -> str:
    value = _value(sql, feature)
    if _is_text(sql, feature) and feature.blanks:
        return f"({sql.name(feature.name)} IS NULL OR {_among(value, map(sql.text, feature.blanks))})"
    is_nan = sql.is_nan(value) if feature.kind in ("number", "code") else None
    return f"({value} IS NULL OR {is_nan})" if is_nan else f"{value} IS NULL"


def _is_text(sql: Ansi, feature: Feature) -> bool:
    return feature.kind == "text" or (feature.kind == "boolean" and not sql.has_booleans)


def _value(sql: Ansi, feature: Feature, *, lower: bool = False) -> str:
    """The column in the form in which it is compared."""
    column = sql.name(feature.name)
    if _is_text(sql, feature):
        text = f"TRIM({sql.as_text(column)})" if feature.trims else sql.as_text(column)
        return sql.exactly(f"LOWER({text})" if lower else text)
    return sql.instant(column) if feature.dated or feature.kind == "date" else sql.as_number(column)


def _literal(sql: Ansi, value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return sql.number(value) if isinstance(value, float) else repr(value)
    return sql.text(value_label(value))


def _equation(sql: Ansi, model: LinearModel, node: int) -> str:
    held = model.equations
    level, floor, ceiling = (float(values[node]) for values in (held.level, held.floor, held.ceiling))
    if not (terms := [_term(sql, model.features[term.column], term) for term in model.terms(node)]):
        return sql.double(min(max(level, floor), ceiling))
    total = "\n    + ".join([sql.double(level), *terms])
    return sql.held_between(total, sql.double(floor), sql.double(ceiling))


def _term(sql: Ansi, feature: Feature, term: Term) -> str:
    coefficient, centre, low, high = map(sql.double, term[2:])
    if term.condition is not None:
        return f"CASE WHEN {_holds(sql, term.condition)} THEN {coefficient} ELSE 0 END"
    column = sql.name(feature.name)
    value = sql.seconds(column, feature.kind == "timestamp_utc") if feature.dated else sql.as_number(column)
    cases = f"WHEN {_is_missing(sql, feature)} THEN 0 WHEN {value} < {low} THEN {low} - {centre}"
    cases += f" WHEN {value} > {high} THEN {high} - {centre} ELSE {value} - {centre}"
    return f"{coefficient} * CASE {cases} END"


def _in_interval(sql: Ansi, condition: Condition) -> str:
    feature = condition.feature
    value = _value(sql, feature)
    bounds = ((">", condition.above), ("<=", condition.up_to))
    tests = [f"{value} {sign} {_bound(sql, feature, bound)}" for sign, bound in bounds if bound is not None]
    if condition.up_to is None and not feature.dated and (is_nan := sql.is_nan(value)):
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
    feature = condition.feature
    values = (value for label in condition.labels for value in _spellings(sql, feature, label))
    return _among(_value(sql, feature, lower=feature.holds_truths), values)


def _spellings(sql: Ansi, feature: Feature, label: str) -> list[str]:
    """The literals that stand for a label. What was learnt as text may have a type in the database."""
    if feature.kind == "date":
        return sql.times_equal_to(label)
    if feature.kind == "code":
        # A decimal literal takes the column's precision, in which a float32's 0.1 is the label's 0.1.
        return [label if label.removeprefix("-").isdecimal() else Ansi.number(sql, float(label))]
    if not _is_text(sql, feature):
        return [_literal(sql, label == "True")]
    meant = meaning(label := label.strip(" ") if feature.trims else label)
    if feature.holds_truths:
        return list(map(sql.text, TRUTHS[str(meant)]))
    others = sql.clock_texts(meant) if feature.holds_clocks and isinstance(meant, timedelta) else []
    return list(map(sql.text, [label, *others]))


def _among(value: str, literals: Iterable[str]) -> str:
    first, *others = dict.fromkeys(literals)
    return f"{value} IN ({', '.join([first, *others])})" if others else f"{value} = {first}"
