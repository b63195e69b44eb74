"""Features of an entity's past: their definitions, and their values on a whole log."""
