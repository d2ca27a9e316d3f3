"""Optional packages, imported when first needed."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, which comes with rulewood's '{extra}' extra. Install it with: "
            f"pip install {package}, or from rulewood's folder: pip install '.[{extra}]'",
            name=package,
        ) from error
