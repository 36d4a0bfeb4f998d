"""Which files a load takes, in which order, and which of their rows are new."""
