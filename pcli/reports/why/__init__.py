"""Why something does not start, waits or has failed. `runs` and `starts` find reasons for `trace`."""
