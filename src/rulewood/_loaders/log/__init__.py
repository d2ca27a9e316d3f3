"""Transactions from a log, in memory or streamed to an index file."""
