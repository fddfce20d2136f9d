"""Files to frames of raw cells, and cells to numbers and dates."""
