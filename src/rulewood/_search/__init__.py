"""Searching transactions for itemsets and rules."""
