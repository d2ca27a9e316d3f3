"""The result tables, `Rules` and `Itemsets`."""
