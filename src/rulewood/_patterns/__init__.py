"""Rules and itemsets as items and counts: their measures and their text notation."""
