"""Decision trees: binning, growing, pruning, predicting and exports."""
