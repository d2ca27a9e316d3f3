"""The commands that grow a tree and apply one."""

import sys
from typing import TYPE_CHECKING, Any

import rulewood as rw
from rulewood._cli.destinations import add_plot_option, refuse_overwriting, save_plot, writable
from rulewood._cli.messages import say
from rulewood._cli.options import add_file_options, file_options, given, names
from rulewood._cli.parser import Args, Commands, Parser, add_command
from rulewood._cli.results import add_output_option, deliver
from rulewood._runtime.errors import InputError

if TYPE_CHECKING:
    from rulewood._cli.commands.tree_evaluation import Labelled
    from rulewood._estimators.base import BaseTree

_PARAMETERS = (
    *("max_depth", "min_samples_leaf", "max_bins", "n_jobs", "criterion"),
    *("group_values", "pruning_confidence", "prune", "min_cv", "min_samples_split"),
)

_TREE_EXAMPLES = """
    rulewood tree deliveries.csv --target late --features weather,traffic,distance_km -o late.json
    rulewood tree deliveries.csv --target minutes --algorithm sdr --max-depth 2 --gains --rules
    rulewood tree grades.xlsx --target G3 --algorithm c45 --group-values --plot tree.png
"""
_PREDICT_EXAMPLES = """
    rulewood predict late.json deliveries.csv
    rulewood predict late.json deliveries.csv --probabilities -o predicted.xlsx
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
    tree.add_argument(
        "--test-size",
        type=float,
        default=0.3,
        metavar="F",
        help="share of rows held out (default: 0.3; 0 for none)",
    )
    tree.add_argument("--seed", type=int, default=0, metavar="N", help="of the rows held out (default: 0)")
    _add_growing_options(tree)
    results = tree.add_argument_group("results")
    results.add_argument("--gains", action="store_true", help="also print each column's score at each split")
    results.add_argument("--rules", action="store_true", help="also print a rule for each leaf")
    add_plot_option(results, "the tree")
    results.add_argument("-o", "--output", type=writable(), metavar="MODEL", help="save the model, as JSON")
    add_file_options(tree)

    predict = add_command(commands, "predict", run_predict, _PREDICT_EXAMPLES)
    predict.add_argument("model", metavar="MODEL", help="a model saved by rulewood tree -o, or by save")
    predict.add_argument(
        "table", metavar="TABLE", help="a CSV, Parquet or xlsx file with the model's columns"
    )
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument("--n-jobs", type=int, metavar="N", help="threads (default: every core)")
    add_output_option(predict)
    add_file_options(predict)


def run_tree(args: Args) -> None:
    """Grow a decision tree, and test it on rows held out.

    Prints the tree, then the accuracy and the confusion matrix, or the RMSE.
    An empty cell or ? is a missing value. Rows with no target are left out.
    """
    from rulewood._cli.commands.tree_evaluation import Labelled

    refuse_overwriting([args.table], [args.output, args.plot])
    table = rw.read_table(args.table, n_jobs=args.n_jobs, **file_options(args))
    data = Labelled.of(table, args.target, args.features)
    if unlabelled := table.num_rows - len(data):
        say(f"left out {unlabelled:,} of {table.num_rows:,} rows, which have no {data.y.column_names[0]}.")
    model = _estimator(args, data)
    training, test = data.split(args.test_size, args.seed, stratified=hasattr(model, "predict_proba"))
    model.fit(training.X, training.y)
    # Files come first, because a closed pipe ends the command.
    if args.output:
        model.save(args.output)
    if args.plot:
        save_plot(args.plot, "tree", model)
    size = f"leaves {model.get_n_leaves():,}, depth {model.get_depth()}"
    print(f"{type(model).__name__} for {data.y.column_names[0]}, grown on {len(training):,} rows: {size}\n")
    print(model.to_text())
    if args.gains:
        _print_section("Scores of the candidate splits", model.split_table())
    if args.rules:
        _print_section("Rules, counted on the training rows", model.to_rules())
    _print_verdict(model, test if len(test) else training, "test" if len(test) else "training")


def run_predict(args: Args) -> None:
    """Apply a saved tree to a table.

    Gives the table with a prediction column added. Columns are found by name.
    If the table has the target too, the accuracy or RMSE goes to standard error.
    """
    from rulewood._cli.commands import tree_evaluation as evaluation
    from rulewood._estimators.load_json import load_model
    from rulewood._runtime.job import Job
    from rulewood._tables import ReadOptions, read_cells

    refuse_overwriting([args.model, args.table], args.output or ())
    model = load_model(args.model).set_params(n_jobs=args.n_jobs)
    if args.probabilities and not hasattr(model, "predict_proba"):
        raise InputError(f"--probabilities needs a tree of classes, but {args.model} predicts numbers.")
    with Job("reading", args.n_jobs) as job:
        cells = read_cells(args.table, ReadOptions(**file_options(args)), job=job)
        table = evaluation.typed_for(model, cells, job)
    predicted = model.predict(table)
    if judged := evaluation.verdict_if_labelled(model, table, predicted):
        say(f"on the rows that have a target: {judged}")
    probabilities = model.predict_proba(table) if args.probabilities else None
    deliver(evaluation.with_predictions(model, table, predicted, probabilities), args)


def _add_growing_options(parser: Parser) -> None:
    add = parser.add_argument_group("growing").add_argument
    add(
        "--algorithm",
        choices=["id3", "c45", "sdr"],
        help="id3 and c45 for classes, sdr for numbers (default: c45 for text or up to 10 codes, else sdr)",
    )
    add("--max-depth", type=int, metavar="N", help="the most splits on a path (default: no limit)")
    add(
        "--min-samples-leaf", type=float, metavar="N", help="rows that two branches need (default: 1; c45: 2)"
    )
    add(
        "--max-bins",
        type=int,
        metavar="N",
        help="of a numeric column (default: every value, or 255 in big tables)",
    )
    add("--criterion", choices=["gain", "gain_ratio"], help="id3: how columns are compared (default: gain)")
    add("--group-values", action="store_const", const=True, help="c45: merge a column's values into subsets")
    add("--pruning-confidence", type=float, metavar="F", help="c45: lower prunes more (default: 0.25)")
    add("--no-prune", dest="prune", action="store_const", const=False, help="c45: do not prune")
    add("--min-cv", type=float, metavar="F", help="sdr: stop where std / |mean| is lower (default: 0.1)")
    add("--min-samples-split", type=float, metavar="N", help="sdr: rows that a split needs (default: 4)")
    add("--n-jobs", type=int, metavar="N", help="threads (default: every core)")


def _estimator(args: Args, data: "Labelled") -> "BaseTree":
    """The algorithm asked for; else the likeliest for the target among those that take the options given."""
    from rulewood._estimators.textbook import ESTIMATORS

    parameters = given(args, *_PARAMETERS)
    takers = {name: kind().get_params().keys() for name, kind in ESTIMATORS.items()}
    order = (
        [args.algorithm]
        if args.algorithm
        else ["c45", "id3", "sdr"]
        if data.has_classes()
        else ["sdr", "c45", "id3"]
    )
    algorithm = next((name for name in order if parameters.keys() <= takers[name]), order[0])
    for option in parameters:
        if option not in takers[algorithm]:
            flag = "--no-prune" if option == "prune" else f"--{option.replace('_', '-')}"
            owner = next(name for name in takers if option in takers[name])
            raise InputError(f"{flag} is for --algorithm {owner}, not {algorithm}.")
    everything = args.categorical == ["all"] and "all" not in data.X.column_names
    return ESTIMATORS[algorithm](**parameters, categorical="all" if everything else args.categorical)


def _print_verdict(model: "BaseTree", rows: "Labelled", which: str) -> None:
    from rulewood._cli.commands.tree_evaluation import confusion, verdict

    predicted, actual = model.predict(rows.X), rows.y.column(0)
    print(f"\nOn {len(rows):,} {which} rows: {verdict(model, predicted, actual)}")
    if hasattr(model, "predict_proba"):
        print(f"\nConfusion matrix\n{confusion(model, predicted, actual)}")


def _print_section(title: str, table: Any) -> None:
    from rulewood._export.display import print_table

    print(f"\n{title}")
    print_table(table, sys.stdout, max_rows=max(len(table), 1))
