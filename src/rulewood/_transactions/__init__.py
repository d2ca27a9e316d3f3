"""Transactions: the vocabulary, the four shapes of data, the block index and its file."""
