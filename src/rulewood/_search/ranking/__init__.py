"""Ranks rules, and steers the search for the best of them."""
