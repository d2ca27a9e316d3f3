"""Transactions from each shape of data: baskets, a log, a one-hot table, records."""
