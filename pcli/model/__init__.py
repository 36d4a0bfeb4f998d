"""Frozen chains and settings, the records of a run, and the process-type interface."""
