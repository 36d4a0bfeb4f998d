"""What a person should hear of: in runs, in what did not start, and in pc itself."""
