"""The steps from an empty database to today's format. A released step is never edited.

Each module `formatN` or `formatN_…` has `apply(database)`. They run once each, in the order of their names.
"""
