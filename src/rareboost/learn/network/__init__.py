"""Yuan and Liu's neural network, whose weights are evolved for a measure."""
