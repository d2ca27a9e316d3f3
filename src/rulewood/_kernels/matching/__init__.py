"""Kernels that find the rules which a basket holds."""
