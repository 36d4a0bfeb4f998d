"""From a reader's cells to typed values."""
