"""The active versions of chains, and their schedules."""
