"""The depth-first search for itemsets, and the rules that follow from them."""
