"""The two engines that score rules: compiled bitsets, and lookups in plain Python."""
