"""The report's style sheets, in a package so that they are installed."""
