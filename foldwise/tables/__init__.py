"""Files to typed tables, and new rows to the same types."""
