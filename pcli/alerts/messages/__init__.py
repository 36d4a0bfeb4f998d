"""Telling people: who, in which words, and by which way."""
