"""Kernels that fit and apply the linear equations of a model tree."""
