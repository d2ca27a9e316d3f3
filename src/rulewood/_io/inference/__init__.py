"""The type of a column of text: numbers, dates or text."""
