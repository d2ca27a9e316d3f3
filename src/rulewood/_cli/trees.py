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
from rulewood._cli.flags import FILE_OPTIONS, Command, names, say
from rulewood._cli.tree_rows import Labelled, Scores
from rulewood._columns import kinds
from rulewood._columns.kinds import value_label
from rulewood._io import ReadOptions, cells_as_typed, find_column, read_cells, type_columns
from rulewood._results.display import print_table
from rulewood._results.notation import printable
from rulewood._runtime.arrays import Array
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, near_matches, warn
from rulewood._runtime.validation import check_integer
from rulewood._trees.algorithms import ALGORITHMS, load_model
from rulewood._trees.export.sql_dialects import Dialect
from rulewood._trees.inputs import class_position, encode_classes, missing_targets

_TABLE = "A CSV, Parquet or xlsx file, or a folder of them, with a row for each record."
_TEST_SIZE = 0.3
_MOST_NAMED_COLUMNS = 20


def tree(command: Command) -> None:
    """Prints the tree, then the accuracy, each class's recall and the confusion matrix, or the RMSE.

    examples:
      rulewood tree deliveries.csv --target late --features weather,traffic,distance_km -o late.json
      rulewood tree deliveries.csv --target late --algorithm rules --class-weight balanced --folds 10
      rulewood tree deliveries.csv --target minutes --sql minutes.sql --dialect duckdb
    """
    _add_tree_flags(command)
    command.parse(
        "target", "features", "algorithm", "max_depth", "folds", "output", "plot", required=["target"]
    )
    _check_tree_flags(command)
    given, table = command.given, described(command.call(rw.read_table, *command.files["TABLE"]))
    rows = Labelled.of(
        table, given["target"], command.listed("features"), given.get("counts"), given.get("sample_weight")
    )
    target = rows.y.column_names[0]
    if unlabelled := int(missing_targets(table[target]).sum()):
        say(f"left out {unlabelled:,} of {len(table):,} rows, which have no {target}.")
    model = _learner(command, rows)
    has_classes, seed = hasattr(model, "predict_proba"), given.get("seed", 0)
    if "folds" in given:
        training, tested = rows, f"rows, by {given['folds']}-fold cross-validation"
        scores = Scores.of_folds(rows.fit(model), rows.folds(given["folds"], seed, has_classes))
    else:
        training, test = rows.split(given.get("test_size", _TEST_SIZE), seed, has_classes)
        test, tested = (test, "test rows") if len(test) else (training, "training rows")
        scores = Scores.of(training.fit(model), test)
    sql = command.call(type(model).to_sql, model) if "dialect" in given else None
    # Files come first, because a closed pipe ends the command.
    if "output" in given:
        model.save(given["output"])
    if "sql" in given:
        with replacing(given["sql"]) as draft:
            draft.write_bytes(f"{sql}\n".encode())
    results.save_plot(command, "tree", model)
    print(f"{model._name} for {printable(target)}, grown on {len(training):,} rows: {_size(model)}")
    print(f"\n{model.to_text()}")
    if given.get("gains"):
        _print_section("Scores of the candidate splits", model.split_table())
    if given.get("rules"):
        _print_section("Rules, counted on the training rows", model.to_rules())
    if sql and "sql" not in given:
        print(f"\nSQL ({given['dialect']})\n{sql}")
    print(f"\nOn {scores.repeats.sum():,} {tested}: {scores.summary()}")
    if has_classes:
        print(scores.by_class())


def predict(command: Command) -> None:
    """Gives the table as it was typed, with a prediction column added. Columns are found by name.
    If the table has the target too, the accuracy or RMSE goes to standard error.

    examples:
      rulewood predict late.json deliveries.csv
      rulewood predict late.json deliveries.csv --probabilities --explain -o predicted.xlsx
    """
    command.argument("MODEL", "A model saved by rulewood tree -o, or by save.")
    command.argument("TABLE", _TABLE)
    command.flag("results", "probabilities", bool, "Add a column for each class.", False)
    command.flag("results", "explain", bool, "Add the conditions behind each prediction.", False)
    results.add_output_flags(command)
    command.offer("reading files", rw.read_table)
    command.parse("probabilities", "explain", "output")
    model: Any = load_model(path := command.files["MODEL"][0])
    model.n_jobs = command.given.get("n_jobs")
    if not hasattr(model, "predict_proba"):
        command.refuse(["probabilities"], f"a tree of classes, but {path} predicts numbers")
    table, as_typed = _read_for(command, model)
    added = {"prediction": model.predict(table)}
    _say_score(model, table, added["prediction"])
    if command.given.get("probabilities"):
        columns = zip(model._model.class_labels, model.predict_proba(table).T, strict=True)
        added |= {f"probability_{label}": column for label, column in columns}
    if command.given.get("explain"):
        added |= _explanations(model, table)
    typed = pa.table(list(_typed_where_safe(model, table, as_typed)), names=table.column_names)
    results.deliver(command, _with_columns(typed, added), _with_columns(as_typed, added))


def segments(command: Command) -> None:
    """Numbers are compared by their mean, and classes by a rate. Each segment is tested on rows held out.

    examples:
      rulewood segments tickets.csv --target late
      rulewood segments tickets.csv --target cost --direction both --top 5 -o report.html
    """
    command.argument("TABLE", _TABLE)
    command.flag("search", "target", str, "The column whose unusual rows are wanted.")
    command.offer("search", rw.segments)
    results.add_table_flags(command, "each segment's mean")
    del command.flags["measures"]
    command.flag("results", "dialect", Dialect, "Add a column with each segment's SQL for this database.")
    command.offer("reading files", rw.read_table)
    command.parse("target", "k", "positive", "direction", "features", "output", "plot", required=["target"])
    table = described(command.call(rw.read_table, *command.files["TABLE"]))
    found = results.arranged(command, command.call(rw.segments, table, command.given["target"]))
    if dialect := command.given.get("dialect"):
        found = found.with_columns(sql=pa.array(found.to_sql(dialect=dialect), pa.string()))
    results.save_plot(command, "segments", found)
    results.deliver(command, found)


def described(table: pa.Table) -> pa.Table:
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
        parts = [f"read {len(table):,} rows"]
        for word, listed in columns.items():
            more = len(listed[_MOST_NAMED_COLUMNS:])
            parts.append(
                f"{word}: {', '.join(listed[:_MOST_NAMED_COLUMNS])}{f' and {more:,} more' if more else ''}"
            )
        say(f"{'; '.join(parts)}.")
    return table


def _add_tree_flags(command: Command) -> None:
    command.argument("TABLE", _TABLE)
    flag = command.flag
    flag("columns", "target", str, "The column to predict.")
    flag("columns", "features", list[str], "The columns to use; by default all others.")
    flag("columns", "counts", str, "A column that says how often each row occurs, as in a frequency table.")
    flag("columns", "sample_weight", str, "A column that says how much each row matters in fitting.")
    algorithms = (
        "By default tree for classes and model for numbers; rules gives a list of rules; id3, c45 and sdr"
    )
    flag("growing", "algorithm", Literal[tuple(ALGORITHMS)], f"{algorithms} are the textbook trees.")
    for name, learner in ALGORITHMS.items():
        command.offer("growing" if name == "tree" else f"--algorithm {name}", learner)
        command.offer("SQL", learner.to_sql)
    reword = command.reword
    reword("categorical", "A,B", "Numeric columns to split by value, or all.", names)
    reword("class_weight", "CLASS=W,...", "Each class's weight, such as yes=5; or balanced.", names)
    reword("costs", "TRUE:PREDICTED=C,...", "The cost of an error, such as yes:no=5; by default 1.", names)
    flag("testing", "test_size", float, "The share of rows held out; 0 for none.", _TEST_SIZE)
    flag("testing", "folds", int, "Grow on all rows, and test by N-fold cross-validation.")
    flag("testing", "seed", int, "Fixes the rows that are held out.", 0)
    flag("results", "gains", bool, "Also print each column's score at each split.", False)
    flag("results", "rules", bool, "Also print a rule for each leaf.", False)
    results.add_file_flag(command, "output", "Save the model, as JSON.")
    results.add_file_flag(command, "sql", "Save the SQL for --dialect, which is otherwise printed.")
    command.flags["sql"].group = "SQL"
    results.add_plot_flag(command, "the tree")
    command.offer("reading files", rw.read_table)


def _check_tree_flags(command: Command) -> None:
    given = command.given
    results.check_files(command)
    command.refuse_together("test_size", "folds")
    check_integer("seed", given.get("seed", 0), least=0)
    if given.get("test_size") == 1:
        raise InputError("--test-size must be below 1, or no row is left to train on.")
    if "dialect" not in given:
        dialects = ", ".join(command.flags["dialect"].choices)
        command.refuse(
            ["sql", "probability_of"], f"--dialect, since databases differ. Give one of {dialects}"
        )
    if given.get("algorithm") == "rules" or given.get("trials", 1) > 1:
        command.refuse(["gains"], "a single tree, not a committee or a list of rules")


def _learner(command: Command, rows: Labelled) -> Any:
    algorithm = command.given.get("algorithm") or ("tree" if rows.has_classes() else "model")
    for name in sorted(command.flags_of(*ALGORITHMS.values()) - command.flags_of(ALGORITHMS[algorithm])):
        owners = (other for other, learner in ALGORITHMS.items() if name in command.flags_of(learner))
        command.refuse([name], f"--algorithm {' or '.join(owners)}, not {algorithm}")
    options = command.options(ALGORITHMS[algorithm])
    if options.get("categorical") == ["all"] and "all" not in rows.X.column_names:
        options["categorical"] = "all"
    if options.get("class_weight") == ["balanced"]:
        options["class_weight"] = "balanced"
    elif "class_weight" in options:
        entries = _numbered(
            options["class_weight"], "--class-weight", "CLASS=WEIGHT, such as yes=5, or balanced"
        )
        classes, _ = encode_classes(rows.y.column(0))
        options["class_weight"] = {_class(key, classes, "class_weight"): weight for key, weight in entries}
    if "costs" in options:
        options["costs"] = _costs(options["costs"], encode_classes(rows.y.column(0))[0])
    return ALGORITHMS[algorithm](**options)


def _class(label: str, classes: Array, name: str) -> Any:
    return classes.item(class_position(label.strip(), classes, name))


def _numbered(entries: list[str], flag: str, form: str) -> Iterator[tuple[str, float]]:
    for entry in entries:
        key, equals, number = entry.rpartition("=")
        try:
            yield key, float(number if equals else "")
        except ValueError:
            raise InputError(f"{flag} takes {form}, not {entry!r}.") from None


def _costs(entries: list[str], classes: Array) -> dict[tuple[Any, Any], float]:
    costs, form = {}, "TRUE:PREDICTED=COST, such as yes:no=5"
    labels = set(map(value_label, classes.tolist()))
    for key, cost in _numbered(entries, "--costs", form):
        # A class may hold a colon itself.
        ways = [(key[:at], key[at + 1 :]) for at, mark in enumerate(key) if mark == ":"]
        if not ways:
            raise InputError(f"--costs takes {form}, not {key!r}.")
        true, predicted = next((way for way in ways if set(way) <= labels), ways[0])
        costs[_class(true, classes, "costs"), _class(predicted, classes, "costs")] = cost
    return costs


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
    with command.job("reading") as job:
        cells = read_cells(command.files["TABLE"][0], options, job=job)
        literal = [name for name in labels if "NA" in labels[name]]
        table = type_columns(cells, options, job=job, as_text=list(labels), literal_na=literal)
    return described(table), cells_as_typed(cells)


def _typed_where_safe(model: Any, table: pa.Table, as_typed: pa.Table) -> Iterator[pa.ChunkedArray]:
    """For a format with types: a column has its type if the model takes it so, or if it reads the same."""
    measured = {feature.name for feature in model._model.features if feature.kind != "text"}
    for name, column, written in zip(table.column_names, table.columns, as_typed.columns, strict=True):
        yield column if name in measured or _reads_the_same(column, written) else written


def _reads_the_same(column: pa.ChunkedArray, written: pa.ChunkedArray) -> bool:
    """Whether a column that got a type still shows its cells. One that stayed text may have lost an NA."""
    if column.type == written.type:
        return False
    texts = pc.replace_substring_regex(written, r"^(-?\d+)\.0$", r"\1")
    return bool(pc.all(pc.equal(column.cast(written.type), texts)).as_py())


def _say_score(model: Any, table: pa.Table, predicted: Array) -> None:
    """On the rows that hold a usable value of the model's target, if any do."""
    with suppress(InputError):
        actual = table[find_column(table.column_names, model._model.target)]
        actual = actual.filter(known := ~missing_targets(actual))
        strange = (
            actual[:0] if model._model.classes is None else actual.filter(model._class_positions(actual) < 0)
        )
        if len(strange):
            label = value_label(strange[0].as_py())
            near = "".join(
                f" (did you mean {m!r}?)" for m in near_matches(label, model._model.class_labels)[:1]
            )
            warn(
                f"in {len(strange):,} of {len(actual):,} rows, {model._model.target} is no class of the "
                f"model, such as {label!r}{near}. No prediction can match those."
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
    return {
        "conditions": texts,
        **({"equation": parts["equation"]} if "equation" in parts.column_names else {}),
    }


def _with_columns(table: pa.Table, added: dict[str, Any]) -> pa.Table:
    """The table with the new columns last. One whose name is taken gets a number."""
    for name, values in added.items():
        numbered = chain([name], (f"{name}_{number}" for number in count(2)))
        free = next(each for each in numbered if each not in table.column_names)
        table = table.append_column(free, pa.array(values) if isinstance(values, np.ndarray) else values)
    return table
