"""Imports what contenders would otherwise import in their first, timed call."""

from importlib import import_module

import rulewood

for module in ("joblib", "pandas", "psutil", "pyarrow.dataset", "pyarrow.parquet", "sklearn.ensemble"):
    import_module(module)
for name in rulewood.__all__:
    getattr(rulewood, name)
