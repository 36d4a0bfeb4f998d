"""The `export` step: a table or a query, written to a file."""
