"""The depth-first search over antecedents, with bounds that prune it."""
