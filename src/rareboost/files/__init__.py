"""Open, unpack, type and write table files."""
