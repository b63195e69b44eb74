"""Evaluation on logs: history, days, and figures by entity."""
