"""A fitted tree as SQL, JSON, text, a graph or tables."""
