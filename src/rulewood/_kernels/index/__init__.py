"""Kernels that build the block index and count on it."""
