"""A model as SQL, and the check that an engine agrees with Python."""
