"""Flags and help follow the signatures, and messages spell options as flags."""

import inspect
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

import rulewood as rw
from rulewood._cli import COMMANDS, data
from rulewood._cli.flags import Command, flags_of
from rulewood._runtime.errors import option

READERS = (rw.from_log, rw.from_baskets, rw.from_onehot, rw.from_table)
STATISTICS = (rw.significance, rw.intervals, rw.improvement, rw.permutation_test)
ESTIMATORS = [getattr(rw, name) for name in rw.__all__ if name.endswith(("Classifier", "Regressor"))]


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        ("discover", [rw.discover, *READERS]),
        ("segments", [rw.segments, rw.read_table]),
        ("rules", [rw.mine_rules, rw.top_rules, *STATISTICS, *READERS]),
        ("itemsets", [rw.mine_itemsets]),
        ("assess", [rw.assess, *STATISTICS]),
        ("lift", [rw.generalized_lift]),
        ("compare", [rw.compare]),
        ("recommend", [rw.recommend, rw.evaluate_recommendations]),
        ("matches", [rw.matches]),
        ("tree", [*ESTIMATORS, rw.TreeClassifier.to_sql, rw.TreeClassifier.fit, rw.read_table]),
        ("predict", [rw.read_table]),
    ],
)
def test_every_keyword_has_a_flag_of_its_name(run, command, calls):
    listed = set(re.findall(r"--(?:no-)?([\w-]+)", run(command, "--help").out))
    parameters = [parameter for call in calls for parameter in inspect.signature(call).parameters.values()]
    options = [parameter for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    assert {each.name.replace("_", "-") for each in options} - listed <= {"out", "k"}
    assert [each.name for each in options if isinstance(each.annotation, str)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_is_short_and_the_full_help_explains_every_flag(run, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    short, full = run(command, "--help").out, run(command, "--help-all").out
    assert len(short.partition("more options")[0].splitlines()) <= 26
    listed = re.findall(r"--[\w-]+", short.partition("explains:")[2])
    explained = " ".join(re.findall(r"(?m)^  (-.*?)  +\S", full))
    assert set(listed) <= set(re.findall(r"--[\w-]+", explained))
    assert "`" not in full


@pytest.mark.parametrize(
    "command", ["discover baskets.csv", "rules baskets.csv", "recommend r.csv baskets.csv"]
)
def test_k_and_top_are_one_flag(run, examples, command):
    run("rules", "baskets.csv", "--top", 30, "-o", "r.csv")
    short, long, more = (run(*command.split(), *flag.split()) for flag in ("-k 1", "--top 1", "--top 3"))
    assert short == long
    assert short.status == 0
    assert len(short.out) < len(more.out)


def declared(*words):
    command = Command("rules", "", list(words), ExitStack())
    command.parse({}, data.FLAGS | {"search": flags_of(rw.discover)})
    return command


@pytest.mark.parametrize(
    ("name", "value", "typed"),
    [
        ("keep_blank", True, "--keep-blank"),
        ("header", False, "--no-header"),
        ("sep", ";", '--sep ";"'),
        ("item", "Item name", '--item "Item name"'),
        ("item", "cost $a", "--item 'cost $a'"),
        ("drop_items", ["-1", "-2"], "--drop-items=-1,-2"),
        ("drop_items", ["a, b", "c"], """--drop-items '"a, b",c'"""),
        ("drop_items", "a, b", """--drop-items '"a, b"'"""),
        ("adjust", None, "--adjust none"),
        ("bins", {"id": [], "km": [1.5, 2.0]}, "--bins id= --bins km=1.5,2.0"),
        ("k", 3, "--top 3"),
    ],
)
def test_an_option_is_spelled_as_its_user_would_type_it(name, value, typed):
    assert option(name, value) == f"{name}={value!r}"
    with declared().spelling():
        assert option(name, value) == typed
    assert declared(*shlex.split(typed)).given == {name: value}


def test_a_call_has_its_own_names_for_its_flags():
    command = declared()
    with command.spelling(rw.Transactions.with_items):
        assert [option("item"), option("header", False)] == ["--item-id", "--item-no-header"]
    with command.spelling():
        assert [option("item"), option("from_table"), option("sep", "\t")] == [
            "--item",
            "--table",
            r'--sep "\t"',
        ]


RELEASED = [
    line.split() for line in (Path(__file__).parents[1] / "fixtures/flags_0.2.txt").read_text().splitlines()
]


@pytest.mark.parametrize(("command", "flags"), [(command, flags) for command, *flags in RELEASED])
def test_every_released_flag_is_still_there(run, command, flags):
    assert set(flags) <= set(re.findall(r"--?[\w-]+", run(command, "--help").out))
