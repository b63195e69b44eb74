"""Give a model the past that it needs: for a table, or for one event after another."""
