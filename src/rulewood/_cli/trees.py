"""The commands on tables of records. Each one's docstring is its help."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import rulewood as rw
from rulewood._cli import results
from rulewood._cli.flags import (
    FILE_OPTIONS,
    RUN_OPTIONS,
    Command,
    Flag,
    did_you_mean,
    flags_of,
    names,
    say,
    switch,
)
from rulewood._cli.tree_rows import Labelled, Scores
from rulewood._columns import kinds
from rulewood._columns.kinds import value_label
from rulewood._io import ReadOptions, cells_as_typed, find_column, read_cells, type_columns
from rulewood._results.display import print_table
from rulewood._results.notation import printable
from rulewood._runtime.arrays import Array
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._trees.algorithms import ALGORITHMS, load_model
from rulewood._trees.export.sql_dialects import Dialect
from rulewood._trees.inputs import class_position, encode_classes, missing_targets

_TABLE = {"TABLE": "A CSV, Parquet or xlsx file, or a folder of them, with a row for each record."}
_TEST_SIZE = 0.3
_MOST_NAMED_COLUMNS = 20
_FORMS = {
    "class_weight": "--class-weight takes CLASS=WEIGHT, such as yes=5, or balanced",
    "costs": "--costs takes TRUE:PREDICTED=COST, such as yes:no=5",
}
_TREE_FLAGS = {
    "columns": [
        Flag("target", str, "The column to predict.", required=True),
        Flag("features", list[str], "The columns to use; by default all others."),
        Flag("counts", str, "A column that says how often each row occurs, as in a frequency table."),
        Flag("sample_weight", str, "A column that says how much each row matters in fitting."),
    ],
    "growing": [
        Flag(
            "algorithm",
            Literal[tuple(ALGORITHMS)],
            "By default tree for classes and model for numbers; rules gives a list of rules; id3, c45 and "
            "sdr are the textbook trees.",
        ),
        Flag("class_weight", str, "Each class's weight, such as yes=5; or balanced.", "CLASS=W,...", names),
        Flag(
            "costs",
            str,
            "The cost of an error, such as yes:no=5; by default 1.",
            "TRUE:PREDICTED=C,...",
            names,
        ),
        Flag("categorical", str, "Numeric columns to split by value, or all.", "A,B", names),
        *flags_of(ALGORITHMS["tree"]),
    ],
    **{f"--algorithm {name}": flags_of(learner) for name, learner in ALGORITHMS.items()},
    "testing": [
        Flag("test_size", float, "The share of rows held out; 0 for none.", default=_TEST_SIZE),
        Flag("folds", int, "Grow on all rows, and test by N-fold cross-validation."),
        Flag("seed", int, "Fixes the rows that are held out.", default=0),
    ],
    "results": [
        switch("gains", "Also print each column's score at each split."),
        switch("rules", "Also print a rule for each leaf."),
        results.file_flag("output", "Save the model, as JSON."),
        results.plot_flag("the tree"),
    ],
    "SQL": [
        *flags_of(ALGORITHMS["tree"].to_sql),
        results.file_flag("sql", "Save the SQL for --dialect, which is otherwise printed."),
    ],
}


def tree(command: Command) -> None:
    """Prints the tree, then the accuracy, each class's recall and the confusion matrix, or the RMSE.

    examples:
      rulewood tree deliveries.csv --target late --features weather,traffic,distance_km -o late.json
      rulewood tree deliveries.csv --target late --algorithm rules --class-weight balanced --folds 10
      rulewood tree deliveries.csv --target minutes --sql minutes.sql --dialect duckdb
    """
    _parse(
        command,
        _TABLE,
        _TREE_FLAGS,
        "target",
        "features",
        "algorithm",
        "max_depth",
        "folds",
        "output",
        "plot",
    )
    given = command.given
    seed = check_integer("seed", given.get("seed", 0), least=0)
    if given.get("test_size") == 1:
        raise InputError("--test-size must be below 1, or no row is left to train on.")
    if "dialect" not in given:
        dialects = ", ".join(command.flags["dialect"].choices)
        command.refuse(
            ["sql", "probability_of"], f"--dialect, since databases differ. Give one of {dialects}"
        )
    if given.get("algorithm") == "rules" or given.get("trials", 1) > 1:
        command.refuse(["gains"], "a single tree, not a committee or a list of rules")

    table = _described(command.call(rw.read_table, *command.files["TABLE"]))
    rows = Labelled(table, command.chosen("counts", "sample_weight", "target"), command.listed("features"))
    model = _learner(command, rows)
    if "folds" in given:
        training, tested = rows.repeats, f"rows, by {given['folds']}-fold cross-validation"
        scores = rows.cross_validated(rows.fit(model, training), given["folds"], seed)
    else:
        test = rows.test_part(model, given.get("test_size", _TEST_SIZE), seed)
        training, tested = rows.repeats - test, "test rows" if test.any() else "training rows"
        scores = rows.scores(rows.fit(model, training), test if test.any() else training)
    sql = command.call(type(model).to_sql, model) if "dialect" in given else None

    # Files come first, because a closed pipe ends the command.
    if "output" in given:
        model.save(given["output"])
    if "sql" in given:
        with replacing(given["sql"]) as draft:
            draft.write_bytes(f"{sql}\n".encode())
    results.draw(command, "tree", model)
    print(f"{model._name} for {printable(rows.target)}, grown on {training.sum():,} rows: {_size(model)}")
    print(f"\n{model.to_text()}")
    if given.get("gains"):
        _print_section("Scores of the candidate splits", model.split_table())
    if given.get("rules"):
        _print_section("Rules, counted on the training rows", model.to_rules())
    if sql and "sql" not in given:
        print(f"\nSQL ({given['dialect']})\n{sql}")
    print(f"\nOn {scores.repeats.sum():,} {tested}: {scores.summary()}")
    if hasattr(model, "predict_proba"):
        print(scores.by_class())


def predict(command: Command) -> None:
    """Gives the table as it was typed, with a prediction column added. Columns are found by name.
    If the table has the target too, the accuracy or RMSE goes to standard error.

    examples:
      rulewood predict late.json deliveries.csv
      rulewood predict late.json deliveries.csv --probabilities --explain -o predicted.xlsx
    """
    files = {"MODEL": "A model saved by rulewood tree -o, or by save."} | _TABLE
    flags = [
        switch("probabilities", "Add a column for each class."),
        switch("explain", "Add the conditions behind each prediction."),
        *results.OUTPUT_FLAGS,
    ]
    _parse(command, files, {"results": flags}, "probabilities", "explain", "output")
    model: Any = load_model(path := command.files["MODEL"][0])
    model.n_jobs = command.given.get("n_jobs")
    if not hasattr(model, "predict_proba"):
        command.refuse(["probabilities"], f"a tree of classes, but {path} predicts numbers")
    table, written = _read_for(command, model)
    added = {"prediction": model.predict(table)}
    with suppress(InputError):  # The table may lack the target, or hold something else under its name.
        _say_score(model, table[find_column(table.column_names, model._model.target)], added["prediction"])
    if command.given.get("probabilities"):
        columns = zip(model._model.class_labels, model.predict_proba(table).T, strict=True)
        added |= {f"probability_{label}": column for label, column in columns}
    if command.given.get("explain"):
        added |= _explanations(model, table)
    typed = pa.table(list(_typed_where_safe(model, table, written)), names=table.column_names)
    results.write(command, _with_columns(typed, added), _with_columns(written, added))


def segments(command: Command) -> None:
    """Numbers are compared by their mean, and classes by a rate. Each segment is tested on rows held out.

    examples:
      rulewood segments tickets.csv --target late
      rulewood segments tickets.csv --target cost --direction both --top 5 -o report.html
    """
    target = Flag("target", str, "The column whose unusual rows are wanted.", required=True)
    sql = Flag("dialect", Dialect, "Add a column with each segment's SQL for this database.")
    groups = {
        "search": [target, *flags_of(rw.segments)],
        "results": [
            *results.OUTPUT_FLAGS,
            *results.SORT_FLAGS,
            results.plot_flag("each segment's mean"),
            sql,
        ],
    }
    _parse(command, _TABLE, groups, "target", "k", "positive", "direction", "features", "output", "plot")
    table = _described(command.call(rw.read_table, *command.files["TABLE"]))
    found = command.call(rw.segments, table, command.given["target"])
    if dialect := command.given.get("dialect"):
        found = found.with_columns(sql=pa.array(found.to_sql(dialect=dialect), pa.string()))
    results.deliver(command, found, "segments")


def _parse(command: Command, files: dict[str, str], groups: dict[str, list[Flag]], *main: str) -> None:
    command.parse(files, groups | {"reading files": flags_of(rw.read_table)}, *main)
    results.check(command)


def _described(table: pa.Table) -> pa.Table:
    """On a terminal, say what was read, so that a misread shows."""
    if sys.stderr.isatty():
        columns: dict[str, list[str]] = {}
        for name, kind in zip(table.column_names, table.schema.types, strict=True):
            word = (
                "numbers"
                if kinds.is_numeric(kind)
                else "times"
                if pa.types.is_temporal(kind)
                else "categories"
            )
            columns.setdefault(word, []).append(printable(name))
        text = f"read {len(table):,} rows"
        for word, listed in columns.items():
            text += f"; {word}: {', '.join(listed[:_MOST_NAMED_COLUMNS])}"
            if more := len(listed[_MOST_NAMED_COLUMNS:]):
                text += f" and {more:,} more"
        say(f"{text}.")
    return table


def _learner(command: Command, rows: Labelled) -> Any:
    algorithm = command.given.get("algorithm") or ("tree" if rows.has_classes() else "model")
    learners: dict[Any, str] = {learner: name for name, learner in ALGORITHMS.items()}
    command.refuse_unused([ALGORITHMS[algorithm]], learners, f"--algorithm {{}}, not {algorithm}")
    options = command.options(ALGORITHMS[algorithm])
    if options.get("categorical") == ["all"] and "all" not in rows.X.column_names:
        options["categorical"] = "all"
    for name in command.chosen("class_weight", "costs"):
        is_balanced = name == "class_weight" and options[name] == ["balanced"]
        options[name] = "balanced" if is_balanced else _by_class(name, options[name], rows.y[0])
    return ALGORITHMS[algorithm](**options)


def _by_class(name: str, entries: list[str], target: pa.ChunkedArray) -> dict[Any, float]:
    """The weights or the costs, by the classes in their own type."""
    classes, numbers = encode_classes(target)[0], {}
    labels = set(map(value_label, classes.tolist()))
    for entry in entries:
        key, equals, number = entry.rpartition("=")
        # A class may hold a colon itself.
        pairs = [[key[:at], key[at + 1 :]] for at, mark in enumerate(key) if mark == ":"]
        readings = sorted(pairs, key=lambda pair: not set(pair) <= labels) if name == "costs" else [[key]]
        try:
            value, named = float(number if equals else ""), readings[0]
        except (ValueError, IndexError):
            raise InputError(f"{_FORMS[name]}, not {entry!r}.") from None
        own = tuple(classes.item(class_position(label.strip(), classes, name)) for label in named)
        numbers[own if name == "costs" else own[0]] = value
    return numbers


def _size(model: Any) -> str:
    if hasattr(model._model, "rules"):
        return f"rules {len(model._model.rules):,}"
    trees = f"trees {len(model._model.members):,}, " if hasattr(model._model, "members") else ""
    return f"{trees}leaves {model.get_n_leaves():,}, depth {model.get_depth()}"


def _print_section(title: str, table: Any) -> None:
    print(f"\n{title}")
    print_table(table, sys.stdout, max_rows=max(len(table), 1))


def _read_for(command: Command, model: Any) -> tuple[pa.Table, pa.Table]:
    """TABLE typed for the model, and as it was written. What was text in training stays so."""
    fitted, options = model._model, ReadOptions(**command.chosen(*FILE_OPTIONS))
    labels = {feature.name: feature.labels for feature in fitted.features if feature.kind == "text"}
    if fitted.classes is not None and isinstance(fitted.classes[0], str):
        labels[fitted.target] = tuple(fitted.class_labels)
    with Job("reading", **command.chosen(*RUN_OPTIONS)) as job:
        cells = read_cells(command.files["TABLE"][0], options, job=job)
        literal = [name for name in labels if "NA" in labels[name]]
        table = type_columns(cells, options, job=job, as_text=list(labels), literal_na=literal)
    return _described(table), cells_as_typed(cells)


def _typed_where_safe(model: Any, table: pa.Table, written: pa.Table) -> Iterator[pa.ChunkedArray]:
    """For a format with types: a column has its type if the model takes it so, or if it reads the same."""
    measured = {feature.name for feature in model._model.features if feature.kind != "text"}
    for name, column, cells in zip(table.column_names, table.columns, written.columns, strict=True):
        yield column if name in measured or _reads_the_same(column, cells) else cells


def _reads_the_same(column: pa.ChunkedArray, cells: pa.ChunkedArray) -> bool:
    """Whether a column that got a type still shows its cells. One that stayed text may have lost an NA."""
    if column.type == cells.type:
        return False
    texts = pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")
    return bool(pc.all(pc.equal(column.cast(cells.type), texts)).as_py())


def _say_score(model: Any, actual: pa.ChunkedArray, predicted: Array) -> None:
    fitted, known = model._model, ~missing_targets(actual)
    actual = actual.filter(known)
    strange = actual[:0] if fitted.classes is None else actual.filter(model._class_positions(actual) < 0)
    if len(strange):
        label = repr(value_label(strange[0].as_py()))
        warn(
            f"in {len(strange):,} of {len(actual):,} rows, {fitted.target} is no class of the model, such as "
            f"{label}{did_you_mean(label, map(repr, fitted.class_labels))}. No prediction can match those."
        )
    if len(strange) < len(actual):
        scores = Scores(model, predicted[known], actual, np.ones(len(actual), np.int64))
        say(f"on the rows that have a target: {scores.summary()}")


def _explanations(model: Any, table: pa.Table) -> dict[str, Any]:
    """A row with several parts reads `60% yes: a and b; 40% no: c`."""
    parts = model.explain(table)
    listed = parts["conditions"].combine_chunks()
    bracketed = pc.replace_substring_regex(listed.values, r"(?s)^(.* or missing)$", r"(\1)")
    texts = pa.chunked_array([pc.binary_join(type(listed).from_arrays(listed.offsets, bracketed), " and ")])
    if len(parts) > len(table):
        percents = pa.array(np.rint(100 * parts["weight"].to_numpy()).astype(np.int64)).cast(pa.string())
        labels = pa.array(model._model.class_labels).take(model._class_positions(parts["prediction"]))
        starts = np.searchsorted(parts["row"].to_numpy(), np.arange(len(table) + 1))
        alone = np.repeat(np.diff(starts) == 1, np.diff(starts))
        texts = pc.if_else(alone, texts, pc.binary_join_element_wise(percents, "% ", labels, ": ", texts, ""))
        lists = pa.LargeListArray.from_arrays(starts, texts.cast(pa.large_string()).combine_chunks())
        texts = pc.binary_join(lists, pa.scalar("; ", pa.large_string()))
    return {"conditions": texts} | (
        {"equation": parts["equation"]} if "equation" in parts.column_names else {}
    )


def _with_columns(table: pa.Table, added: dict[str, Any]) -> pa.Table:
    """The table with the new columns last. One whose name is taken gets a number."""
    for name, values in added.items():
        numbered = chain([name], (f"{name}_{number}" for number in count(2)))
        free = next(each for each in numbered if each not in table.column_names)
        table = table.append_column(free, pa.array(values) if isinstance(values, np.ndarray) else values)
    return table
