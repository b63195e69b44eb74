"""History features of a log that is in partitions, within the memory budget."""
