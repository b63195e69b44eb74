"""History features as window functions over the table that is scored."""
