"""Where a target is unusual: conditions are searched on half of the rows, and tested on the other half."""
