"""Cython kernels: arrays in, arrays out, no labels, no GIL."""
