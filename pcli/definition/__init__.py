"""From the users' files to the model, with source lines."""
