"""A model as one SQL expression."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from rulewood._columns.conditions import value_label
from rulewood._runtime.errors import LimitError, option
from rulewood._runtime.validation import check_choice
from rulewood._trees.conditions import Condition
from rulewood._trees.export.sql_dialects import DIALECTS, Ansi
from rulewood._trees.features import Feature
from rulewood._trees.linear.equations import LinearModel, Term
from rulewood._trees.models import Committee, Model, RuleList, Schema, branch_conditions, branches, paths

# SQLite refuses an expression more than 1,000 deep, and each level adds at most one AND.
MOST_DEPTH = 500
MOST_CHARACTERS = 200_000_000
# A longer sum is bracketed in parts, for the same reason.
_LONGEST_SUM = 50
# Before version 3.46, SQLite's parser has room for about 20 nested CASEs.
_MOST_NESTED = 10


def to_sql(model: Schema, dialect: object) -> str:
    sql = DIALECTS[str(check_choice("dialect", dialect, tuple(DIALECTS)))]
    if isinstance(model, Committee):
        return _best_class(sql, model, _committee_scores(sql, model))
    if isinstance(model, RuleList):
        results = [literal(sql, value) for value in model.predictions.tolist()]
        return _case(
            [(all_hold(sql, rule), result) for rule, result in zip(model.rules, results, strict=False)],
            results[-1],
        )
    assert isinstance(model, Model)
    tests = _node_tests(sql, model)
    if isinstance(model, LinearModel):
        results = [equation(sql, model, node) for node in range(len(model.tree))]
    else:
        results = [literal(sql, value) for value in model.predictions.tolist()]
    if model.shares_missing and len(model.tree) > 1 and dialect != "ansi":
        leaves = [(test, results[node]) for node, test in tests if model.tree.is_leaf[node]]
        return _case(leaves, _best_class(sql, model, _blended_shares(sql, model)))
    is_leaf, parent = model.tree.is_leaf, model.tree.parent
    cases = [(test, results[at]) for at, test in tests if is_leaf[at] or results[at] != results[parent[at]]]
    whole = _case(cases, results[0])
    return sql.as_double(whole) if model.classes is None else whole


def _case(cases: list[tuple[str, str]], otherwise: str) -> str:
    lines = "".join(f"  WHEN {test} THEN {result}\n" for test, result in cases or [("1 = 1", otherwise)])
    return f"CASE\n{lines}  ELSE {otherwise}\nEND"


def _node_tests(sql: Ansi, model: Model) -> list[tuple[int, str]]:
    """Each node but the root, after its branches, so that it takes the rows that no branch does."""
    depths = model.tree.depth.tolist()
    _check_depth(model)
    tests: list[tuple[int, str]] = []
    waiting: list[tuple[int, str]] = []
    for node, path in paths(model):
        tests += reversed(waiting[depths[node] :])
        waiting[depths[node] :] = [(node, all_hold(sql, path.values()))]
    return [*tests, *reversed(waiting[1:])]


def _best_class(sql: Ansi, model: Schema, scores: list[str]) -> str:
    """The class with the greatest score; the first, on a tie."""
    assert model.classes is not None
    *classes, last = (literal(sql, value) for value in model.classes.tolist())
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
    tests = ["", *(holds(sql, condition) for condition in branch_conditions(model))]
    children = branches(model.tree)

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


def _committee_scores(sql: Ansi, model: Committee) -> list[str]:
    n_classes, by_member, length = len(model.class_labels), [], 0
    for member, votes in zip(model.members, model.votes, strict=True):
        _check_depth(member)
        case = _nested_case(sql, member)
        _check_length(length := length + n_classes * len(case(["0"] * len(votes))))
        by_member.append([sql.as_double(case(list(map(sql.double, own)))) for own in votes.T.tolist()])
    scores = [_sum(list(terms)) for terms in zip(*by_member, strict=True)]
    if model.costs is None:
        return scores
    _check_length(n_classes * sum(map(len, scores)))
    # The softmax's divisor is the same for every class, so the expected costs compare without it.
    return [
        _sum(
            [f"{sql.double(-cost)} * EXP({score})" for cost, score in zip(costs, scores, strict=True) if cost]
        )
        for costs in model.costs.T.tolist()
    ]


def _blended_shares(sql: Ansi, model: Model) -> list[str]:
    """Each class's probability, where a missing value sends a row down every branch in proportion."""
    tree, conditions, children = model.tree, branch_conditions(model), branches(model.tree)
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
        missing, parts = is_missing(sql, feature), {label: list[str]() for label in shares}
        # The largest branch goes first, where its brackets take least of a parser's stack.
        for child in sorted(children[node], key=lambda child: -sizes[child]):
            share, test = sql.double(weights[child] / weights[node]), holds(sql, conditions[child - 1])
            part = sql.as_double(f"CASE WHEN {missing} THEN {share} WHEN {test} THEN 1 ELSE 0 END")
            for label, below in sums.pop(child).items():
                parts.setdefault(label, []).append(f"{below} * {part}")
        if not feature.numeric:
            keys = tuple(tree.route_keys[slice(*tree.route_offsets[node : node + 2])].tolist())
            routed = holds(sql, replace(conditions[node], value=keys, or_missing=True))
            for label, share in shares.items():
                parts[label].append(f"CASE WHEN {routed} THEN 0 ELSE {share} END")
        sums[node] = {label: _sum(own_parts) for label, own_parts in parts.items()}
    return [sums[0].get(label, "0") for label in range(len(model.class_labels))]


def _sum(terms: list[str]) -> str:
    while len(terms) > _LONGEST_SUM:
        terms = [_sum(terms[start : start + _LONGEST_SUM]) for start in range(0, len(terms), _LONGEST_SUM)]
    return "(" + ("\n    + ".join(terms) or "0") + ")"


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
