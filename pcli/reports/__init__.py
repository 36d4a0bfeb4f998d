"""The read models: what the screens show, as plain and masked data."""
