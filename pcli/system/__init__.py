"""File locks, wake-ups, spawning and ending process trees."""
