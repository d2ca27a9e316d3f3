"""What is installed, and how it runs here."""

from typing import Any

from rulewood._kernels import dispatch
from rulewood._version import __version__


def info() -> dict[str, Any]:
    """Tell the version, and the instruction set in use.

    The environment variable `RULEWOOD_SIMD` chooses another instruction set; set it before the first call.

    Returns
    -------
    dict
        `version`, `simd`, and `simd_available`, the instruction sets that this CPU has.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.info()["simd"] in rw.info()["simd_available"]
    True
    """
    return {"version": __version__, "simd": dispatch.active(), "simd_available": dispatch.available()}
