"""The application layer: one function for each use case, in a module for each subject.

Each function takes a `Requester`, opens and closes the state itself, and returns a record with its secrets
masked. Any thread may call it. Import the subject's module: this one loads none of them.
"""
