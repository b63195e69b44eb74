"""The passes that bring a table too large for memory down to a weighted sample."""
