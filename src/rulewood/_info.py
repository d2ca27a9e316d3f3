"""What is installed, and how it runs here."""

from typing import Any

from rulewood._kernels import dispatch
from rulewood._version import __version__


def info() -> dict[str, Any]:
    """The `version`, the instruction set in use (`simd`), and those this CPU has (`simd_available`).

    The environment variable `RULEWOOD_SIMD` chooses another of them when rulewood is imported.
    """
    return {"version": __version__, "simd": dispatch.active(), "simd_available": dispatch.available()}
