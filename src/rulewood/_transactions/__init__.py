"""Transactions: the vocabulary, the block index, its file, and counting on it."""
