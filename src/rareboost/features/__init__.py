"""The feature stage: from raw columns to the named numbers and labels that models use."""
