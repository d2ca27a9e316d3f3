"""The public interface, which every release must keep."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rulewood as rw
from tests.public import public_objects


def described(name, thing):
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    bare = (each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values())
    return f"{name}{inspect.Signature(list(bare))}"


def test_names_and_signatures_are_the_promised_ones():
    """Add to interface.txt freely; a line that goes, or loses an argument, breaks someone's program."""
    promised = (Path(__file__).parent / "fixtures/interface.txt").read_text(encoding="utf-8").splitlines()
    assert sorted({described(name, thing) for name, thing in public_objects()}) == promised


def forcing(simd, *arguments):
    environment = {**os.environ, "RULEWOOD_SIMD": simd}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", rw.info()["simd_available"])
def test_an_instruction_set_can_be_forced(name):
    assert forcing(name, "-c", "import rulewood; print(rulewood.info()['simd'])").stdout.split() == [name]


def test_an_instruction_set_that_the_cpu_lacks_is_refused():
    lacking = "avx2" if "neon" in rw.info()["simd_available"] else "neon"
    assert f"RULEWOOD_SIMD is '{lacking}'" in forcing(lacking, "-c", "from rulewood import assess").stderr
    command = forcing(lacking, "-m", "rulewood", "info")
    assert (command.returncode, "Traceback" in command.stderr) == (2, False)
