"""Pickles of every release open, and answer as they did."""

import gzip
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
