"""Exact association rules and decision trees, at the speed of the hardware.

Load transactions with `from_log`, `from_baskets`, `from_onehot` or `from_table`. Then `assess` rules that
you have, or find some with `mine_rules` or `top_rules`. `ID3Classifier`, `C45Classifier` and `SDRRegressor`
grow trees whose leaves are rules too.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

from rulewood._runtime.errors import InputError, LimitError, RulewoodWarning
from rulewood._version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from rulewood._assessment.assess import assess, assess_itemsets
    from rulewood._assessment.compare import compare
    from rulewood._assessment.generalized_lift import generalized_lift
    from rulewood._assessment.improvement import improvement
    from rulewood._assessment.intervals import intervals
    from rulewood._assessment.permutation import permutation_test
    from rulewood._assessment.significance import significance
    from rulewood._columns.cuts import cut_points
    from rulewood._columns.information import entropy, information_gain, sdr
    from rulewood._info import info
    from rulewood._loading import load
    from rulewood._mining.itemsets import mine_itemsets
    from rulewood._mining.recommend import recommend
    from rulewood._mining.rules import mine_rules
    from rulewood._mining.top import top_rules
    from rulewood._patterns.itemsets import Itemsets
    from rulewood._patterns.measures import ITEMSET_MEASURES, RULE_MEASURES
    from rulewood._patterns.reading import read_itemsets, read_rules
    from rulewood._patterns.rules import Rules
    from rulewood._tables import read_table
    from rulewood._transactions.baskets import from_baskets
    from rulewood._transactions.log import from_log
    from rulewood._transactions.onehot import from_onehot
    from rulewood._transactions.records import from_table
    from rulewood._transactions.transactions import Transactions, tidset
    from rulewood._trees.estimators import C45Classifier, ID3Classifier, SDRRegressor

__all__ = [
    "ITEMSET_MEASURES",
    "RULE_MEASURES",
    "C45Classifier",
    "ID3Classifier",
    "InputError",
    "Itemsets",
    "LimitError",
    "Rules",
    "RulewoodWarning",
    "SDRRegressor",
    "Transactions",
    "assess",
    "assess_itemsets",
    "compare",
    "cut_points",
    "entropy",
    "from_baskets",
    "from_log",
    "from_onehot",
    "from_table",
    "generalized_lift",
    "improvement",
    "info",
    "information_gain",
    "intervals",
    "load",
    "mine_itemsets",
    "mine_rules",
    "permutation_test",
    "read_itemsets",
    "read_rules",
    "read_table",
    "recommend",
    "sdr",
    "significance",
    "tidset",
    "top_rules",
]

_HOMES = {
    "_info": ("info",),
    "_loading": ("load",),
    "_tables": ("read_table",),
    "_columns.information": ("entropy", "information_gain", "sdr"),
    "_columns.cuts": ("cut_points",),
    "_transactions.transactions": ("Transactions", "tidset"),
    "_transactions.baskets": ("from_baskets",),
    "_transactions.log": ("from_log",),
    "_transactions.onehot": ("from_onehot",),
    "_transactions.records": ("from_table",),
    "_patterns.rules": ("Rules",),
    "_patterns.itemsets": ("Itemsets",),
    "_patterns.measures": ("RULE_MEASURES", "ITEMSET_MEASURES"),
    "_patterns.reading": ("read_rules", "read_itemsets"),
    "_assessment.assess": ("assess", "assess_itemsets"),
    "_assessment.generalized_lift": ("generalized_lift",),
    "_assessment.improvement": ("improvement",),
    "_assessment.significance": ("significance",),
    "_assessment.intervals": ("intervals",),
    "_assessment.permutation": ("permutation_test",),
    "_assessment.compare": ("compare",),
    "_mining.itemsets": ("mine_itemsets",),
    "_mining.rules": ("mine_rules",),
    "_mining.top": ("top_rules",),
    "_mining.recommend": ("recommend",),
    "_trees.estimators": ("ID3Classifier", "C45Classifier", "SDRRegressor"),
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f"rulewood.{home}"), name)
                return globals()[name]
        if name in ("plot", "mlxtend", "distributed"):
            return _importlib.import_module(f"rulewood.{name}")
        raise AttributeError(f"module 'rulewood' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# The estimators wait for their first use, as scikit-learn is slow to import. The command line lets every
# name wait, so that its help comes at once and a refused RULEWOOD_SIMD shows no traceback.
if not "".join(_sys.argv[:1]).endswith(("-m", "rulewood", "rulewood.exe")):
    for _home in _HOMES:
        if _home != "_trees.estimators":
            _importlib.import_module(f"rulewood.{_home}")
