"""Validates the numpydoc docstring of every public function, class, method and property."""

import inspect
import sys

from numpydoc.validate import validate

from tests.public import public_objects

# No extended summary or "See Also" is asked for, and a summary starts on the line of its quotes.
NOT_REQUIRED = {"ES01", "SA01", "GL01"}

faults = [
    f"{name}: {code} {message}"
    for name, thing in dict(public_objects()).items()
    if callable(thing) or inspect.isdatadescriptor(thing)
    for code, message in validate(name)["errors"]
    if code not in NOT_REQUIRED and (callable(thing) or code not in ("RT01", "PR01"))
]
print(*faults, sep="\n", end="\n" * bool(faults))
sys.exit(bool(faults))
