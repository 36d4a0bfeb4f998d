"""The process that drives one run."""
