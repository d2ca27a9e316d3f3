"""The scikit-learn estimators, and loading a saved one."""
