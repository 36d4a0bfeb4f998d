"""Findings, and composing and delivering messages."""
