"""Threshold tuning: one policy for each kind of decision."""
