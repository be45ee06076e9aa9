"""Files and columns in memory, to a `Frame` of cells."""
