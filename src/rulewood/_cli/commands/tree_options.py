"""The flags that choose an estimator and set its parameters."""

from typing import TYPE_CHECKING, Any

from rulewood._cli.options import flag_of, given, names
from rulewood._cli.parser import Args, Parser
from rulewood._runtime.errors import InputError, unknown_name

if TYPE_CHECKING:
    from rulewood._cli.commands.tree_rows import Labelled

_PARAMETERS = (
    *("max_depth", "min_samples_leaf", "max_bins", "n_jobs"),
    *("trials", "max_rules", "class_weight", "costs", "leaves", "max_leaves"),
    *("criterion", "group_values", "pruning_confidence", "prune", "min_cv", "min_samples_split"),
)
# Without --algorithm, the first that takes every option given.
_FOR_CLASSES = ("c45", "id3", "tree", "rules", "sdr", "model")
_FOR_NUMBERS = ("sdr", "model", "c45", "id3", "tree", "rules")


def add_growing_options(parser: Parser) -> None:
    add = parser.add_argument_group("growing").add_argument
    add(
        "--algorithm",
        choices=["tree", "rules", "model", "id3", "c45", "sdr"],
        help="recommended: tree or rules for classes, model for numbers. The others are the textbook trees "
        "(default: c45 for text or up to 10 codes, else sdr)",
    )
    add("--max-depth", type=int, metavar="N", help="the most splits on a path (default: no limit)")
    add("--min-samples-leaf", type=float, metavar="N", help="rows that two branches of a split need")
    add(
        "--max-bins",
        type=int,
        metavar="N",
        help="of a numeric column (default: every value, or 255 in big tables)",
    )
    add(
        "--pruning-confidence",
        type=float,
        metavar="F",
        help="tree, rules, c45: lower prunes more (default: 0.25)",
    )
    add("--n-jobs", type=int, metavar="N", help="threads (default: every core)")

    add = parser.add_argument_group("the recommended algorithms").add_argument
    add("--trials", type=int, metavar="N", help="tree: boost a committee of N trees (default: 1)")
    add("--max-rules", type=int, metavar="N", help="rules: the most rules (default: no limit)")
    add(
        "--class-weight",
        type=names,
        action="extend",
        metavar="CLASS=W,...",
        help="tree, rules: each class's weight, such as yes=5; or balanced",
    )
    add(
        "--costs",
        type=names,
        action="extend",
        metavar="TRUE:PREDICTED=C,...",
        help="tree, rules: the cost of an error, such as yes:no=5 (default: 1)",
    )
    add("--leaves", choices=["linear", "mean"], help="model: an equation in each leaf (default), or its mean")
    add("--max-leaves", type=int, metavar="N", help="model: the most leaves (default: 100)")

    add = parser.add_argument_group("the textbook algorithms").add_argument
    add("--criterion", choices=["gain", "gain_ratio"], help="id3: how columns are compared (default: gain)")
    add("--group-values", action="store_const", const=True, help="c45: merge a column's values into subsets")
    add("--no-prune", dest="prune", action="store_const", const=False, help="c45: do not prune")
    add("--min-cv", type=float, metavar="F", help="sdr: stop where std / |mean| is lower (default: 0.1)")
    add("--min-samples-split", type=float, metavar="N", help="sdr: rows that a split needs (default: 4)")


def chosen_estimator(args: Args, data: "Labelled") -> Any:
    from rulewood._trees.estimators.algorithms import ALGORITHMS

    parameters = given(args, *_PARAMETERS)
    takes = {name: kind().get_params().keys() for name, kind in ALGORITHMS.items()}
    order = [args.algorithm] if args.algorithm else _FOR_CLASSES if data.has_classes() else _FOR_NUMBERS
    algorithm = next((name for name in order if parameters.keys() <= takes[name]), order[0])
    for name in parameters:
        if name not in takes[algorithm]:
            owners = " or ".join(other for other in takes if name in takes[other])
            flag = "--no-prune" if name == "prune" else flag_of(name)
            raise InputError(f"{flag} is for --algorithm {owners}, not {algorithm}.")
    if args.class_weight:
        balanced = args.class_weight == ["balanced"]
        parameters["class_weight"] = (
            "balanced" if balanced else _class_weights(args.class_weight, _classes(data))
        )
    if args.costs:
        parameters["costs"] = _costs(args.costs, _classes(data))
    everything = args.categorical == ["all"] and "all" not in data.X.column_names
    return ALGORITHMS[algorithm](**parameters, categorical="all" if everything else args.categorical)


def recommendation(model: Any) -> str | None:
    """What to try in place of a textbook estimator."""
    if model._style == "recommended":
        return None
    better = "tree (TreeClassifier)" if hasattr(model, "predict_proba") else "model (ModelTreeRegressor)"
    return f"This is the textbook algorithm. The recommended one is --algorithm {better}."


def _classes(data: "Labelled") -> dict[str, Any]:
    """Each class by its printed label."""
    from rulewood._columns.conditions import value_label
    from rulewood._trees.inputs import encode_classes

    return {value_label(value): value for value in encode_classes(data.y.column(0))[0].tolist()}


def _class(label: str, classes: dict[str, Any], flag: str) -> Any:
    label = label.strip()
    if label not in classes and isinstance(classes.get(label.title()), bool):
        label = label.title()
    if label not in classes:
        raise unknown_name("class", label, classes, place=flag)
    return classes[label]


def _number_after_equals(entry: str, flag: str, form: str) -> tuple[str, float]:
    key, equals, number = entry.rpartition("=")
    try:
        return key, float(number if equals else "")
    except ValueError:
        raise InputError(f"{flag} takes {form}, not {entry!r}.") from None


def _class_weights(entries: list[str], classes: dict[str, Any]) -> dict[Any, float]:
    flag = "--class-weight"
    pairs = (
        _number_after_equals(entry, flag, "CLASS=WEIGHT, such as yes=5, or balanced") for entry in entries
    )
    return {_class(label, classes, flag): weight for label, weight in pairs}


def _costs(entries: list[str], classes: dict[str, Any]) -> dict[tuple[Any, Any], float]:
    costs, form = {}, "TRUE:PREDICTED=COST, such as yes:no=5"
    for entry in entries:
        key, cost = _number_after_equals(entry, "--costs", form)
        # A class may hold a colon itself.
        ways = [(key[:at], key[at + 1 :]) for at, mark in enumerate(key) if mark == ":"]
        if not ways:
            raise InputError(f"--costs takes {form}, not {entry!r}.")
        true, predicted = next((way for way in ways if set(way) <= classes.keys()), ways[0])
        costs[_class(true, classes, "--costs"), _class(predicted, classes, "--costs")] = cost
    return costs
