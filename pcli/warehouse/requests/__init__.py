"""The life of a request: its record, its deliveries, its rejected rows, and taking it back."""
