"""The report's JavaScript modules, in a package so that they are installed."""
