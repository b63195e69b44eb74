"""Random sampling for the learners: a generator that kernels can call, and row subsampling."""

import numpy as np

from rareboost.runtime.jit import RngState, kernel
from rareboost.table.values import Floats


def rng_state(rng: np.random.Generator) -> RngState:
    return rng.integers(0, 2**64, 1, np.uint64)


@kernel
def uniform(state: RngState) -> float:
    """The next number in [0, 1) from a SplitMix64 generator."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(z >> np.uint64(11)) * 2.0**-53)


def inclusion_probability(rare_probability: Floats, weight: Floats, size: int) -> Floats:
    """For a sample of about `size` rows. Rows that are surely common say little, so few stay."""
    if len(weight) <= size:
        return np.ones(len(weight))
    root = np.sqrt(rare_probability)
    importance = weight * (root + 0.3 * root.mean())
    return np.asarray(np.minimum(1, size * importance / importance.sum()))
