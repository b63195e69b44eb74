"""Read cells of text as numbers, dates or durations, in files and frames alike."""
