"""The databases that loads write to and read from, and all that differs between them."""
