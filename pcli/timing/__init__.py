"""Start conditions and calendars, as pure functions of a given time."""
