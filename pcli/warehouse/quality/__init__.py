"""The `quality` step: its rules, and trying them inside the database."""
