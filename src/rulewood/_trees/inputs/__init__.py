"""Checks of what the user gives to `fit` and `predict`."""
