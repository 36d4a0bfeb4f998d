"""`pc test`: chains run with data in a scratch project, and are held to what a test file expects."""
