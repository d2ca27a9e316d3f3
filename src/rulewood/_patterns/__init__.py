"""Result tables: rules, itemsets, their measures, their text notation and their files."""
