"""`pc serve`: the HTTP API and the pages. Like the command line, it only parses, calls `api` and shows."""
