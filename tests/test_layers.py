"""Imports point down the layers, never up or sideways."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import rulewood

PACKAGE = Path(rulewood.__file__).parent
# From the bottom up. Layers that share a line do not import each other.
LAYERS = [
    ["_version"],
    ["_runtime"],
    ["_kernels"],
    ["_tables", "_info"],
    ["_columns"],
    ["_transactions"],
    ["_patterns"],
    ["_assessment"],
    ["_mining", "_trees"],
    ["_loading"],
    ["plot", "mlxtend", "distributed"],
    ["__init__"],
    ["_cli"],
    ["__main__"],
]
HEIGHT = {layer: height for height, layers in enumerate(LAYERS) for layer in layers}


def imported_modules(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix in (".pyx", ".pxd"):
        yield from re.findall(r"^\s*(?:from|c?import) (rulewood[\w.]*)", text, re.MULTILINE)
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in (path for suffix in ("py", "pyi", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{suffix}")):
        layer = path.relative_to(PACKAGE).parts[0].partition(".")[0]
        for module in imported_modules(path):
            top, second, *_ = [*module.split("."), ""]
            target = second if second in HEIGHT else "__init__"
            if top == "rulewood" and target != layer and HEIGHT[target] >= HEIGHT[layer]:
                upward.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert upward == []


def test_importing_loads_no_heavy_package():
    program = """
import sys, rulewood
for name in rulewood.__all__:
    if not name.endswith(("Classifier", "Regressor")):
        getattr(rulewood, name)
print(*{"sklearn", "scipy", "pandas", "matplotlib", "dask"} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split() == []
    )
