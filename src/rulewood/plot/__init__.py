"""Pictures of rules, items, segments and trees, drawn with matplotlib (the `plot` extra).

Each function draws on `ax`, or else on a new figure of a size that fits, and returns the axes.
"""

from rulewood.plot._charts import graph, item_frequency, matrix, scatter, segments
from rulewood.plot._tree import tree

__all__ = ["graph", "item_frequency", "matrix", "scatter", "segments", "tree"]
