"""What every reader shares: options, column names and cells."""
