"""The model tree: a regression tree with a linear equation in each node."""
