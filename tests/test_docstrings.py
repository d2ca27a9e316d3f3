"""The example in every public docstring runs, and prints what it says."""

import doctest
import inspect

import pytest

from tests.public import public_objects

# A method that several classes inherit is tried once.
DOCSTRINGS = {
    inspect.getdoc(thing): name
    for name, thing in public_objects()
    if callable(thing) or isinstance(thing, property)
}


@pytest.mark.parametrize(
    "docstring",
    [
        pytest.param(
            text,
            id=name,
            marks=[pytest.mark.slow] * name.startswith(("rulewood.distributed", "rulewood.plot")),
        )
        for text, name in DOCSTRINGS.items()
    ],
)
def test_the_example_runs(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    example = doctest.DocTestParser().get_doctest(docstring, {}, "example", None, 0)
    failed, attempted = doctest.DocTestRunner(
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    ).run(example)
    assert (failed, attempted > 0) == (0, True)
