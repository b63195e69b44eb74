"""Compare rows to score with the training rows: match what is unambiguous, and warn of the rest."""
