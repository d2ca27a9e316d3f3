"""Transactions from baskets."""
