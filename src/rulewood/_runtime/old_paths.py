"""Where the classes that pickles of 0.1 and 0.2 name are today. A module on the left no longer exists."""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType

_MOVED = {
    "_transactions.block:Block": "rulewood._transactions.index:Block",
    "_patterns.patterns:Origin": "rulewood._results.patterns:Origin",
    "_patterns.patterns:Patterns": "rulewood._results.patterns:Patterns",
    "_patterns.patterns:Search": "rulewood._results.patterns:Search",
    "_trees.committee:Committee": "rulewood._trees.models:Committee",
    "_trees.linear.equations:Equations": "rulewood._trees.models:Equations",
    "_trees.linear.equations:LinearModel": "rulewood._trees.models:LinearModel",
    "_trees.rule_list:RuleList": "rulewood._trees.models:RuleList",
    "_trees.tree:Candidates": "rulewood._trees.models:Candidates",
    "_trees.tree:LeafCounts": "rulewood._trees.models:LeafCounts",
    "_trees.tree:Model": "rulewood._trees.models:Model",
    "_trees.tree:Tree": "rulewood._trees.models:Tree",
}


def _moved(module: str, name: str) -> object:
    if (path := _MOVED.get(f"{module}:{name}")) is None:
        raise AttributeError(name)
    return resolve_name(path)


def register() -> None:
    """Pickle looks for a module in `sys.modules` first, so a stand-in there is enough."""
    for module in {path.partition(":")[0] for path in _MOVED}:
        stand_in = sys.modules[f"rulewood.{module}"] = ModuleType(f"rulewood.{module}")
        vars(stand_in)["__getattr__"] = partial(_moved, module)
