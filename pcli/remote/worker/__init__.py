"""`pc worker`: takes steps from the broker and runs them."""
