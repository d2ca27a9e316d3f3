"""One self-contained HTML page for a table of rules or itemsets."""
