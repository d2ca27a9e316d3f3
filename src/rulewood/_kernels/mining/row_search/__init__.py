"""The search for closed and maximal itemsets over sets of transactions."""
