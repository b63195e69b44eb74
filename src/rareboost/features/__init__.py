"""Feature computation: from raw columns to the named numbers and categories that models use."""
