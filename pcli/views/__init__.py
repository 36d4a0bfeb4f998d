"""Tables, graphs and the HTML report, from plain data."""
