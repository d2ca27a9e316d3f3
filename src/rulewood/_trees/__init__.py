"""Decision trees: binning, growing, pruning, the flat tree, exports and estimators."""
