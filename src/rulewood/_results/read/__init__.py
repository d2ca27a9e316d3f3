"""Reading rules and itemsets that a caller gives."""
