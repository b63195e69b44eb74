"""Process a table too large for memory one partition at a time, locally or on Dask."""
