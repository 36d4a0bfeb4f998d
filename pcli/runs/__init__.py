"""Every change to a run from outside its runner: starts, admission, events, repair, cancel."""
