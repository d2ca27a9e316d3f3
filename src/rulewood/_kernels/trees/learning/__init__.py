"""Kernels that work on a finished tree or its rules."""
