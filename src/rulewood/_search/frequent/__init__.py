"""The search for frequent itemsets, on one index or on several partitions."""
