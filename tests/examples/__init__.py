"""Runs the examples of a docs page as its reader would, and compares their output with the page."""
