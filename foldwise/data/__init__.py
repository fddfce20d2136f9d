"""The schema: inferring it from a table, and conforming new rows to it."""
