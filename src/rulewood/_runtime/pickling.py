"""Pickles of every release: the version stamp, and where what 0.1 and 0.2 name is today."""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from rulewood._runtime.errors import InputError

VERSION = 3  # the pickles of 0.1 have no stamp, and are version 1
_KEY = "_rulewood_pickle_version"


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """For `__getstate__`."""
    return {**state, _KEY: VERSION}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    """For `__setstate__`: the state without its stamp, unless a later rulewood wrote it."""
    if (version := state.get(_KEY, 1)) > VERSION:
        raise InputError(
            f"this pickle has format version {version}, but this rulewood reads up to version {VERSION}. "
            "Upgrade rulewood to open it."
        )
    return {name: value for name, value in state.items() if name != _KEY}


# A module on the left no longer exists.
_MOVED = {
    "_transactions.block:Block": "rulewood._transactions.index:Block",
    "_transactions.catalogue:Catalogue": "rulewood._transactions.vocabulary:Catalogue",
    "_transactions.index_file:_reopened": "rulewood._transactions.transactions:_reopened",
    "_patterns.patterns:Origin": "rulewood._results.patterns:Origin",
    "_patterns.patterns:Patterns": "rulewood._results.patterns:Patterns",
    "_patterns.patterns:Search": "rulewood._results.patterns:Search",
    "_trees.committee:Committee": "rulewood._trees.models:Committee",
    "_trees.conditions:Condition": "rulewood._columns.features:Condition",
    "_trees.features:Feature": "rulewood._columns.features:Feature",
    "_trees.fitting:_candidates": "rulewood._trees.growing:_candidates",
    "_trees.linear.equations:Equations": "rulewood._trees.models:Equations",
    "_trees.linear.equations:LinearModel": "rulewood._trees.models:LinearModel",
    "_trees.rule_list:RuleList": "rulewood._trees.models:RuleList",
    "_trees.tree:Candidates": "rulewood._trees.models:Candidates",
    "_trees.tree:LeafCounts": "rulewood._trees.models:LeafCounts",
    "_trees.tree:Model": "rulewood._trees.models:Model",
    "_trees.tree:Tree": "rulewood._trees.models:Tree",
}
# Nor do these, which held public functions. A pickled pipeline may name one, as `FunctionTransformer` does.
_HELD_FUNCTIONS = """
    _assessment.generalized_lift _assessment.improvement _columns.information _discovery.discover
    _loaders.concat.concat _loading _matching.matches _matching.recommend _mining.itemsets _mining.recommend
    _mining.rules _mining.top _mining.top_k _patterns.reading _results.read.reading _tables.reading
    _transactions.baskets _transactions.log _transactions.onehot _transactions.records plot._frequency
    plot._graph plot._matrix plot._scatter
"""


def _moved(module: str, name: str) -> object:
    if path := _MOVED.get(f"{module}:{name}"):
        return resolve_name(path)
    if name.startswith("_"):  # as `inspect` asks every module for its file
        raise AttributeError(name)
    return resolve_name(f"rulewood{'.plot' * module.startswith('plot.')}:{name}")


def register_old_paths() -> None:
    """Pickle looks for a module in `sys.modules` first, so a stand-in there is enough."""
    for module in {path.partition(":")[0] for path in _MOVED}.union(_HELD_FUNCTIONS.split()):
        stand_in = sys.modules[f"rulewood.{module}"] = ModuleType(f"rulewood.{module}")
        vars(stand_in)["__getattr__"] = partial(_moved, module)
