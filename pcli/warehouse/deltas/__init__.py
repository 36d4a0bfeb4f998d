"""Loads that read on from where the last one stopped."""
