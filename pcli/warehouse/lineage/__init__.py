"""How the targets of transfers follow when rows leave their source or return to it."""
