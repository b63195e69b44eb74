"""Find the files that make up a table in a folder or a glob."""
