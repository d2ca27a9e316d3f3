"""Kernels that pass over transactions row by row."""
