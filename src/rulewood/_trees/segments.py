"""Segments as a table, and applying them to any rows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._columns.features import Condition, Feature, encode, learn_feature
from rulewood._io import ReadOptions, as_arrow, is_paths, read_cells, type_columns
from rulewood._io.frames import Column
from rulewood._results.patterns import Origin
from rulewood._results.tables import SegmentTable
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.errors import InputError, unknown_name
from rulewood._runtime.job import Job
from rulewood._trees.export import json_model
from rulewood._trees.export.sql import all_hold
from rulewood._trees.export.sql_dialects import Dialect, dialect_named
from rulewood._trees.inputs import Inputs, filtered, missing_targets, named_column, read_inputs
from rulewood._trees.mean_tests import Outcome


class Subgroup(NamedTuple):
    """`sign` is 1 if the target is higher under the conditions, and -1 if it is lower."""

    conditions: Sequence[Condition]
    sign: int
    p_adjusted: float

    @classmethod
    def parsed(cls, definition: str) -> "Subgroup":
        try:
            entry = json.loads(definition)
            features = tuple(map(json_model.read_feature, entry["features"]))
            conditions = [json_model.read_condition(each, features) for each in entry["conditions"]]
            json_model.require(conditions and entry["sign"] in (1, -1), "conditions")
            return cls(conditions, entry["sign"], float(entry["p_adjusted"]))
        except json_model.DAMAGE as error:
            raise InputError(
                f"a segment's definition is damaged ({error}). Find the segments again."
            ) from None

    @property
    def text(self) -> str:
        return " and ".join(condition.text for condition in self.conditions)

    def definition(self) -> str:
        conditions = [_apart(condition, at) for at, condition in enumerate(self.conditions)]
        entry = {
            "features": [json_model.feature_entry(each.feature) for each in conditions],
            "conditions": list(map(json_model.condition_entry, conditions)),
        }
        return json.dumps({**entry, "sign": self.sign, "p_adjusted": self.p_adjusted}, separators=(",", ":"))


class Segments(SegmentTable):
    """An immutable table of segments: conditions on a table's columns, and the target's mean under them.

    It is indexed, sorted, converted and written as `Rules` are. Its columns are `conditions`, `count`,
    `share` (of the rows), `mean` with its 95% interval from `mean_low` to `mean_high`, `overall_mean`, `lift`
    (their ratio), `excess` (the count times their difference) and `p_adjusted`.

    Examples
    --------
    >>> import rulewood as rw
    >>> found = rw.segments({"km": range(200), "late": [km >= 150 for km in range(200)]}, "late")
    >>> found["count"].tolist(), found["lift"].tolist()
    ([50], [4.0])
    """

    __module__ = "rulewood"

    @classmethod
    def _measured(
        cls, segments: Sequence[Subgroup], rows: Sequence[Bools], outcome: Outcome, origin: Origin
    ) -> "Segments":
        columns = {
            "conditions": [each.text for each in segments],
            "p_adjusted": [each.p_adjusted for each in segments],
            "definition": [each.definition() for each in segments],
        }
        return cls._from_columns(columns | _figures(rows, outcome), origin)

    def to_sql(self, *, dialect: Dialect) -> list[str]:
        """Write each segment's conditions as SQL.

        Parameters
        ----------
        dialect : {"sqlite", "duckdb", "postgresql", "mysql", "spark", "ansi"}
            The database, as for a tree's `to_sql`.

        Returns
        -------
        list of str
            For each segment, what follows `WHERE`. It is true for the segment's rows, else false or null.

        Examples
        --------
        >>> import rulewood as rw
        >>> found = rw.segments({"km": range(200), "late": [km >= 150 for km in range(200)]}, "late")
        >>> found.to_sql(dialect="ansi")
        ['"km" > 149.0']
        """
        sql = dialect_named(dialect)
        return [all_hold(sql, segment.conditions) for segment in self._segments()]

    def assess(self, table: Any, target: Any = None) -> "Segments":
        """Measure the segments on another table. `rulewood.assess(table, segments)` calls this.

        Parameters
        ----------
        table : path or frame
            Any table with the columns that the conditions name.
        target : str or array, optional
            A column's name, or a value for each row; by default the column that the search was given.

        Returns
        -------
        Segments
            The same segments with this table's figures. `p_adjusted` is the larger of the search's and this
            table's, since testing again the rows that suggested a segment proves nothing.

        Examples
        --------
        >>> import rulewood as rw
        >>> found = rw.segments({"km": range(200)}, [km >= 150 for km in range(200)])
        >>> found.assess({"km": [10, 160, 170]}, [False, True, False])["mean"].tolist()
        [0.5]
        """
        origin, segments = self._patterns.origin, self._segments()
        if target is None and (target := origin.settings.get("target")) is None:
            raise InputError(
                "these segments were found for an array, not a column. Give this table's values of it, as in "
                "segments.assess(table, errors)."
            )
        positive, rows, p_adjusted = origin.settings.get("positive"), [], []
        with Job("assessing") as job:
            inputs = read_rows(table, segments, job)
            name, column, known = read_outcome(inputs, target)
            outcome = Outcome(outcome_values(filtered(column, known), positive))
            for segment in segments:
                masks = [mask[known] for mask in _masks(segment, inputs)]
                rows.append(meeting_all(masks))
                weakest = max(p_values(outcome, masks, known[known], segment.sign, job))
                p_adjusted.append(max(segment.p_adjusted, min(len(self) * weakest, 1)))
        origin = replace(
            origin,
            settings={**origin.settings, "target": name, "n_rows": len(outcome.values)},
            remark=" ".join(remarks(name, positive, known)) or None,
            n_transactions=len(outcome.values),
            sorted_by=None,
        )
        columns = {**self._patterns.added, **_figures(rows, outcome), "p_adjusted": p_adjusted}
        return self._from_columns(columns, origin)

    def _matches(self, table: Any, job: Job) -> Bools:
        segments = self._segments()
        inputs = read_rows(table, segments, job)
        rows = [meeting_all(_masks(segment, inputs)) for segment in segments]
        return np.array(rows, bool).reshape(len(segments), inputs.n_rows).T

    def _segments(self) -> list[Subgroup]:
        return list(map(Subgroup.parsed, self["definition"]))


def read_rows(table: Any, segments: Sequence[Subgroup], job: Job) -> Inputs:
    """In a file, a column that the segments know as text stays so, though here it may be all numbers."""
    if is_paths(table):
        texts = [each.feature for one in segments for each in one.conditions if each.feature.kind == "text"]
        table = type_columns(
            read_cells(table, ReadOptions(), job=job),
            ReadOptions(),
            job=job,
            as_text=[feature.name for feature in texts],
            literal_na=[feature.name for feature in texts if "NA" in feature.labels],
        )
    return read_inputs(table)


def read_outcome(inputs: Inputs, target: Any) -> tuple[str | None, Column, Bools]:
    """The target's name if it is a column of the table, its values, and which rows have one."""
    if isinstance(target, str):
        [at] = inputs.positions([target], "target")
        name, column = inputs.names[at], inputs.columns[at]
    elif np.isscalar(target) or target is None:
        raise InputError(f"target must be a column's name, or a value for each row, not {target!r}.")
    else:
        name, column = None, named_column(target)[1]
    if len(column) != inputs.n_rows:
        raise InputError(f"the table has {inputs.n_rows:,} rows, but the target has {len(column):,} values.")
    if not (known := ~missing_targets(as_arrow(column))).any():
        raise InputError("no row has a value of the target.")
    return name or _name_of(column, known, inputs), column, known


def _name_of(target: Column, known: Bools, inputs: Inputs) -> str | None:
    """An array may be one of the table's own columns."""

    def agrees(column: Column, stop: int) -> bool:
        try:
            same = pc.equal(as_arrow(column[:stop]), as_arrow(target[:stop]))
        except pa.ArrowException:
            return False
        return bool(np.asarray(same.fill_null(False))[known[:stop]].all())

    named = zip(inputs.names, inputs.columns, strict=True)
    return next((name for name, column in named if agrees(column, 100) and agrees(column, len(known))), None)


def outcome_values(column: Column, positive: object) -> Floats:
    """The numbers, or 1 for the `positive` class and 0 for the others."""
    if positive is not None:
        wanted, _ = learn_feature("target", pa.array([positive]), categorical=True)
        found, codes = learn_feature("target", column, categorical=True)
        code = found.code_of(wanted.labels[0], found.kind != wanted.kind)
        # A few rows may all be of the other class. Among several, it is more likely spelt another way.
        if not 0 <= code < len(found.labels) and len(found.labels) > 1:
            raise unknown_name("class", positive, found.labels, place="the target")
        return np.asarray(codes == code, np.float64)
    values = encode(Feature("target", "number"), column).astype(np.float64)
    if np.isinf(values).any():
        raise InputError("the target is infinite in some rows, so it has no mean. Leave those rows out.")
    return values


def remarks(name: str | None, positive: object, known: Bools) -> list[str]:
    said = [] if positive is None else [f"The mean is the rate of {name or 'target'}={positive}."]
    if n_missing := len(known) - np.count_nonzero(known):
        said.append(f"Left out {n_missing:,} of {len(known):,} rows, which have no {name or 'target'}.")
    return said


def meeting_all(masks: Sequence[Bools]) -> Bools:
    return reduce(np.logical_and, masks)


def p_values(outcome: Outcome, masks: Sequence[Bools], rows: Bools, sign: int, job: Job) -> list[float]:
    """For each condition: whether it moves the target among those of the `rows` that meet the others."""

    def test(at: int) -> float:
        return outcome.p_value(masks[at], meeting_all([rows, *masks[:at], *masks[at + 1 :]]), sign)

    return job.map(test, range(len(masks)), cost=10.0 * len(rows))


def _figures(rows: Sequence[Bools], outcome: Outcome) -> dict[str, Any]:
    count, overall = np.array(list(map(np.count_nonzero, rows)), np.int64), outcome.mean * outcome.unit
    mean, low, high = np.array(list(map(outcome.interval, rows))).reshape(-1, 3).T
    with np.errstate(all="ignore"):
        return {
            "count": count,
            "share": count / len(outcome.values),
            "mean": mean,
            "mean_low": low,
            "mean_high": high,
            "overall_mean": np.full(len(count), overall),
            "lift": mean / overall,
            "excess": np.where(count, count * (mean - overall), 0),
        }


def _masks(segment: Subgroup, inputs: Inputs) -> list[Bools]:
    names = [condition.feature.name for condition in segment.conditions]
    places = inputs.positions(names, "a segment needs the columns that it names")
    return [
        condition.holds(encode(condition.feature, inputs.columns[at]))
        for condition, at in zip(segment.conditions, places, strict=True)
    ]


def _apart(condition: Condition, column: int) -> Condition:
    """Without its column's other labels, but for those that would then pass for its own or for missing."""
    whole, bare = condition.feature, replace(condition.feature, labels=condition.labels)
    if (bare.holds_truths, bare.holds_clocks) != (whole.holds_truths, whole.holds_clocks) and bare.labels:
        # Alone, the F of a column of F and M would pass for false. Any word shows that it is plain text.
        bare = replace(bare, labels=(*bare.labels, "other"))
    known = (label for label in whole.labels if bare.code_of(label, False) <= bare.missing_key)
    feature = replace(bare, labels=tuple(dict.fromkeys([*bare.labels, *known])))
    value = tuple(range(len(condition.labels))) if condition.operator == "in" else condition.value
    return replace(condition, column=column, feature=feature, value=value)
