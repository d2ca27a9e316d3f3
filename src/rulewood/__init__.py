"""Exact association rules and decision trees, at the speed of the hardware.

Load transactions with `from_log`, `from_baskets`, `from_onehot` or `from_table`. `discover` then finds the
rules that are true of them; `assess` counts rules that you have, and `mine_rules` and `top_rules` search.
`TreeClassifier`, `RuleSetClassifier` and `ModelTreeRegressor` predict, and their leaves are rules too.
"""

import lazy_loader as _lazy_loader

from rulewood._runtime import pickling as _pickling

_pickling.register_old_paths()

# Each name in __init__.pyi is imported on first use.
__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
# The subpackages need optional dependencies, so `import *` leaves them out.
__all__ = [name for name in _names if name not in ("distributed", "mlxtend", "plot", "__version__")]
