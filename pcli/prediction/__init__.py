"""Playing chains forward in time, from what their past runs took."""
