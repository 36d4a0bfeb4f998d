"""YAML with its source lines, read by the types of the keys and written as users type it."""
