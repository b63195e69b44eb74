"""Features that training finds for itself: formulas across columns, and risk groups of labels."""
