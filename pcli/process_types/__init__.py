"""The registry, and one module for each process type."""
