"""The aggregate operation: these sets, by these groups, summing this weight."""
