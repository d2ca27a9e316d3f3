"""Kernels that bin columns, and grow, prune and walk a tree."""
