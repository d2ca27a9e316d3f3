"""`discover`: search on one half of the data, confirm on the other, and the other way round."""
