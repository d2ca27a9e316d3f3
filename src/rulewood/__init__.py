"""Exact association rules and decision trees, at the speed of the hardware."""

import importlib
from typing import Any

from rulewood._runtime.errors import InputError, LimitError, RulewoodWarning
from rulewood._version import __version__

_HOMES = {
    "_info": "info",
    "_loading": "load",
    "_tables": "read_table",
    "_columns.information": "entropy information_gain sdr",
    "_columns.cuts": "cut_points",
    "_transactions.transactions": "Transactions tidset",
    "_transactions.baskets": "from_baskets",
    "_transactions.log": "from_log",
    "_transactions.onehot": "from_onehot",
    "_transactions.records": "from_table",
    "_patterns.rules": "Rules",
    "_patterns.itemsets": "Itemsets",
    "_patterns.measures": "RULE_MEASURES ITEMSET_MEASURES",
    "_patterns.reading": "read_rules read_itemsets",
    "_assessment.assess": "assess assess_itemsets",
    "_assessment.generalized_lift": "generalized_lift",
    "_assessment.improvement": "improvement",
    "_assessment.significance": "significance",
    "_assessment.intervals": "intervals",
    "_assessment.permutation": "permutation_test",
    "_assessment.compare": "compare",
    "_mining.itemsets": "mine_itemsets",
    "_mining.rules": "mine_rules",
    "_mining.top": "top_rules",
    "_mining.recommend": "recommend",
    "_trees.estimators": "ID3Classifier C45Classifier SDRRegressor",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"rulewood.{home}"), name)
    raise AttributeError(name)
