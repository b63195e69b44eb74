"""Evaluation of models on labelled rows, and comparison of methods by cross-validation."""
