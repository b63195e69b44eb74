"""Learn from logs: the history features to offer, and those that hold on later rows."""
