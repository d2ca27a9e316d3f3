"""mlxtend's functions for frequent patterns, with its arguments and frames, on rulewood's miners.

Write `rulewood.mlxtend` where a program imports from `mlxtend`. It needs pandas, and not mlxtend.
"""

from rulewood.mlxtend.frequent_patterns import apriori, association_rules, fpgrowth, fpmax, hmine
from rulewood.mlxtend.preprocessing import TransactionEncoder

__all__ = ["TransactionEncoder", "apriori", "association_rules", "fpgrowth", "fpmax", "hmine"]
