"""Active versions, schedules and transport."""
