"""Kernels that score the splits of a node."""
