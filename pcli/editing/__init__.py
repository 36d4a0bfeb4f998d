"""Changing a project's files: edits, export and import, crontabs, and a new project."""
