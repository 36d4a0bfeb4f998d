"""The process that owns the clock."""
