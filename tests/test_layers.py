"""Imports point down the layers, never up or sideways."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import rulewood

PACKAGE = Path(rulewood.__file__).parent
# From the bottom up. Layers that share a line do not import each other.
LAYERS = [
    ["_version"],
    ["_runtime"],
    ["_kernels"],
    ["_io", "_info"],
    ["_columns"],
    ["_transactions"],
    ["_loaders", "_results"],
    ["_assessment"],
    ["_search", "_trees"],
    ["_open_saved"],
    ["plot", "mlxtend", "distributed"],
    ["__init__"],
    ["_cli"],
    ["__main__"],
]
SOURCES = [path for suffix in ("py", "pyi", "pyx", "pxd", "pxi") for path in PACKAGE.rglob(f"*.{suffix}")]
HEIGHT = {layer: height for height, layers in enumerate(LAYERS) for layer in layers}


def imported_modules(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix in (".pyx", ".pxd", ".pxi"):
        yield from re.findall(r"^\s*(?:from|c?import) (rulewood[\w.]*)", text, re.MULTILINE)
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0 or path == PACKAGE / "__init__.pyi", f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in SOURCES:
        layer = path.relative_to(PACKAGE).parts[0].partition(".")[0]
        for module in imported_modules(path):
            top, second, *_ = [*module.split("."), ""]
            target = second if second in HEIGHT else "__init__"
            if top == "rulewood" and target != layer and HEIGHT[target] >= HEIGHT[layer]:
                upward.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert upward == []


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_files_import_each_other_in_a_circle():
    imports = {module_name(path): set() for path in SOURCES}
    for path in SOURCES:
        for name in imported_modules(path):
            target = name if name in imports else name.rpartition(".")[0]
            if target in imports and target != module_name(path):
                imports[module_name(path)].add(target)
    TopologicalSorter(imports).prepare()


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
