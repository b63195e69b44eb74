"""A model as text and HTML, and rules parsed back from text."""
