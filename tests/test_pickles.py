"""Pickles of every release open, and answer as they did."""

import gzip
import importlib
import inspect
import json
import pickle
from pathlib import Path

import pytest

from tests.fixtures.pickles.make import answers

STORED = {
    f"{path.name.removesuffix('.pickle.gz')} {name}": (name, *pair)
    for path in sorted((Path(__file__).parent / "fixtures/pickles").glob("*.pickle.gz"))
    for name, pair in pickle.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.mark.parametrize("case", STORED)
def test_a_released_pickle_answers_as_it_did(case):
    name, pickled, expected = STORED[case]
    thing = pickle.loads(pickled)
    again = pickle.loads(pickle.dumps(thing))
    assert json.dumps(answers(name, thing)) == json.dumps(answers(name, again)) == expected


def test_a_pickle_may_name_any_public_function_where_a_release_had_it():
    """A function that moves needs its new path added to the list, and its old one kept."""
    paths = (Path(__file__).parent / "fixtures/pickles/functions.txt").read_text().split()
    packages = [
        importlib.import_module(f"rulewood{each}") for each in ("", ".plot", ".mlxtend", ".distributed")
    ]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    functions = set(filter(inspect.isfunction, public))
    assert {f"{each.__module__}:{each.__name__}" for each in functions} <= set(paths)
    for path in paths:
        module, name = path.split(":")
        found = pickle.loads(f"c{module}\n{name}\n.".encode())
        assert (found.__name__, found in functions) == (name, True)
