"""Kernels that read a log."""
