"""Links, collectors, repair and conditions: pure, with no clock, file or process."""
