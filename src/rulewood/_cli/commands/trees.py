"""The commands that grow a tree and apply one."""

import sys
from typing import TYPE_CHECKING, Any

import rulewood as rw
from rulewood._cli.commands.tree_options import add_growing_options, chosen_estimator, recommendation
from rulewood._cli.destinations import add_plot_option, save_plot, writable
from rulewood._cli.messages import say
from rulewood._cli.options import add_file_options, file_options, names
from rulewood._cli.parser import Args, Commands, add_command
from rulewood._cli.results import add_output_option, deliver
from rulewood._runtime.atomic_write import refuse_overwriting, replacing
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._cli.commands.tree_rows import Labelled

_TEST_SIZE = 0.3
_TREE_EXAMPLES = """
    rulewood tree deliveries.csv --target late --algorithm tree --features weather,traffic -o late.json
    rulewood tree deliveries.csv --target late --algorithm rules --class-weight balanced --folds 10
    rulewood tree deliveries.csv --target minutes --algorithm model --sql minutes.sql --dialect duckdb
    rulewood tree grades.xlsx --target G3 --algorithm c45 --group-values --gains --plot tree.png
"""
_PREDICT_EXAMPLES = """
    rulewood predict late.json deliveries.csv
    rulewood predict late.json deliveries.csv --probabilities --explain -o predicted.xlsx
"""


def register(commands: Commands) -> None:
    tree = add_command(commands, "tree", run_tree, _TREE_EXAMPLES)
    tree.add_argument("table", metavar="TABLE", help="a CSV, Parquet or xlsx file, a row for each record")
    tree.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    tree.add_argument(
        "--features", type=names, metavar="A,B", help="the columns to use (default: all others)"
    )
    tree.add_argument(
        "--categorical", type=names, metavar="A,B", help="numeric columns to split by value, or all"
    )
    testing = tree.add_mutually_exclusive_group()
    testing.add_argument(
        "--test-size", type=float, metavar="F", help="share of rows held out (default: 0.3; 0 for none)"
    )
    testing.add_argument(
        "--folds", type=int, metavar="N", help="grow on all rows, and test by N-fold cross-validation"
    )
    tree.add_argument("--seed", type=int, default=0, metavar="N", help="of the rows held out (default: 0)")
    add_growing_options(tree)
    results = tree.add_argument_group("results")
    results.add_argument("--gains", action="store_true", help="also print each column's score at each split")
    results.add_argument("--rules", action="store_true", help="also print a rule for each leaf")
    add_plot_option(results, "the tree")
    results.add_argument("-o", "--output", type=writable(), metavar="MODEL", help="save the model, as JSON")
    results.add_argument("--sql", type=writable(), metavar="FILE", help="save the model as an SQL expression")
    results.add_argument(
        "--dialect",
        choices=["ansi", "sqlite", "duckdb", "postgresql", "mysql", "spark"],
        help="the database that the SQL is for (default: ansi). Without --sql, the SQL is printed",
    )

    predict = add_command(commands, "predict", run_predict, _PREDICT_EXAMPLES)
    predict.add_argument("model", metavar="MODEL", help="a model saved by rulewood tree -o, or by save")
    predict.add_argument(
        "table", metavar="TABLE", help="a CSV, Parquet or xlsx file with the model's columns"
    )
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument("--explain", action="store_true", help="add the conditions behind each prediction")
    predict.add_argument("--n-jobs", type=int, metavar="N", help="threads (default: every core)")
    add_output_option(predict)
    for parser in (tree, predict):
        parser.add_argument(
            "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or , (default: found)"
        )
        add_file_options(parser)


def run_tree(args: Args) -> None:
    """Grow a decision tree, and test it on rows held out.

    Prints the tree, then the accuracy, each class's recall and the confusion matrix, or the RMSE.
    An empty cell or ? is a missing value. Rows with no target are left out.
    """
    from rulewood._cli.commands.tree_rows import Labelled

    refuse_overwriting([args.table], [args.output, args.plot, args.sql])
    table = rw.read_table(args.table, decimal=args.decimal, n_jobs=args.n_jobs, **file_options(args))
    data = Labelled.of(table, args.target, args.features)
    if unlabelled := table.num_rows - len(data):
        say(f"left out {unlabelled:,} of {table.num_rows:,} rows, which have no {data.y.column_names[0]}.")
    model = chosen_estimator(args, data)
    if args.gains and (args.algorithm == "rules" or args.max_rules or (args.trials or 1) > 1):
        raise InputError("--gains needs a single tree, not a committee or a list of rules.")
    n_rows, scores = _fit_and_test(model, data, args)
    sql = model.to_sql(dialect=args.dialect or "ansi") if args.sql or args.dialect else ""
    # Files come first, because a closed pipe ends the command.
    if args.output:
        model.save(args.output)
    if args.sql:
        with replacing(args.sql) as draft:
            draft.write_bytes(f"{sql}\n".encode())
    if args.plot:
        save_plot(args.plot, "tree", model)
    print(f"{type(model).__name__} for {data.y.column_names[0]}, grown on {n_rows:,} rows: {_size(model)}")
    if not args.algorithm and (advice := recommendation(model)):
        print(advice)
    print(f"\n{model.to_text()}")
    if args.gains:
        _print_section("Scores of the candidate splits", model.split_table())
    if args.rules:
        _print_section("Rules, counted on the training rows", model.to_rules())
    if sql and not args.sql:
        print(f"\nSQL ({args.dialect})\n{sql}")
    print(f"\n{scores}")


def run_predict(args: Args) -> None:
    """Apply a saved tree to a table.

    Gives the table with a prediction column added. Columns are found by name.
    If the table has the target too, the accuracy or RMSE goes to standard error.
    """
    from rulewood._cli.commands import tree_predictions as columns
    from rulewood._cli.commands.tree_evaluation import summary_if_labelled
    from rulewood._io import ReadOptions, read_cells
    from rulewood._runtime.job import Job
    from rulewood._trees.estimators.algorithms import load_model

    refuse_overwriting([args.model, args.table], args.output or ())
    model = load_model(args.model).set_params(n_jobs=args.n_jobs)
    if args.probabilities and not hasattr(model, "predict_proba"):
        raise InputError(f"--probabilities needs a tree of classes, but {args.model} predicts numbers.")
    with Job("reading", args.n_jobs) as job:
        cells = read_cells(args.table, ReadOptions(**file_options(args)), job=job)
        table = columns.typed_for(model, cells, args.decimal, job)
    added = {"prediction": model.predict(table)}
    if judged := summary_if_labelled(model, table, added["prediction"]):
        say(f"on the rows that have a target: {judged}")
    if args.probabilities:
        added |= columns.probability_columns(model, table)
    if args.explain:
        added |= columns.explanation_columns(model, table)
    deliver(columns.with_columns(table, added), args)


def _fit_and_test(model: Any, data: "Labelled", args: Args) -> tuple[int, str]:
    """The number of training rows, and the text of the scores."""
    from rulewood._cli.commands.tree_evaluation import by_class, cross_predict, summary

    has_classes = hasattr(model, "predict_proba")
    if args.folds is None:
        training, test = data.split(
            _TEST_SIZE if args.test_size is None else args.test_size, args.seed, has_classes
        )
        test, which = (test, "test rows") if len(test) else (training, "training rows")
        predicted = model.fit(training.X, training.y).predict(test.X)
    else:
        training, test, which = data, data, f"rows, by {args.folds}-fold cross-validation"
        folds = data.folds(args.folds, args.seed, has_classes)
        predicted = cross_predict(model.fit(data.X, data.y), data, folds)
    scores = f"On {len(test):,} {which}: {summary(model, predicted, test.y.column(0))}"
    return len(
        training
    ), f"{scores}\n{by_class(model, predicted, test.y.column(0))}" if has_classes else scores


def _size(model: Any) -> str:
    if hasattr(model._model, "rules"):
        return f"rules {len(model._model.rules):,}"
    trees = f"trees {len(model._model.members):,}, " if hasattr(model._model, "members") else ""
    return f"{trees}leaves {model.get_n_leaves():,}, depth {model.get_depth()}"


def _print_section(title: str, table: Any) -> None:
    from rulewood._results.display import print_table

    print(f"\n{title}")
    print_table(table, sys.stdout, max_rows=max(len(table), 1))
