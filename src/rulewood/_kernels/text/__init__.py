"""Kernels that tokenize text and number its values."""
