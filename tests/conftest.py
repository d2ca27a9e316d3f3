import math
import os
import signal
from itertools import groupby
from pathlib import Path

import pytest

# A shell's background job ignores Ctrl-C, and so would every test of it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These start processes, or need large inputs.
SLOW = (
    "test_docs.py",
    "guest/",
    "distributed/",
    "fuzz/",
    "estimators/test_references.py",
    "loaders/test_streaming.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--sample", type=int, metavar="N", help="run at most N tests of each file, evenly spaced"
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if most := config.getoption("sample"):
        files = [list(tests) for _, tests in groupby(items, lambda item: item.path)]
        sample = {test for tests in files for test in tests[:: math.ceil(len(tests) / most)]}
        items[:] = [test for test in items if test in sample or test.get_closest_marker("every_platform")]


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values, which is no part of the project."""
    folder = os.environ.get("RULEWOOD_SHARED")
    if not folder:
        pytest.skip("RULEWOOD_SHARED does not name the folder of public data")
    return Path(folder).resolve()


def _instruction_sets():
    from rulewood._kernels import dispatch

    return dispatch.available()


@pytest.fixture(params=_instruction_sets())
def simd(request):
    """Runs the test once on each instruction set that this CPU has."""
    from rulewood._kernels import dispatch

    before = dispatch.active()
    dispatch.activate(request.param)
    yield request.param
    dispatch.activate(before)
