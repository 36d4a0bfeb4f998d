"""Readers, requests and transfers. Knows nothing of chains."""
