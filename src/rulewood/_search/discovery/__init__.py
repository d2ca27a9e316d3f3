"""`discover`: a screen for candidates, their tests, and what else may explain them."""
