import numpy as np
import pytest

from rareboost.learn.network.optimizers import OPTIMIZERS, GeneticAlgorithm, evolve, select


def test_selection_gives_each_rank_its_expectation_to_within_one():
    expected = np.arange(1, 201) ** -0.5
    chosen = select(200, 356, np.random.default_rng(0))
    assert abs(np.bincount(chosen, minlength=200) - 356 * expected / expected.sum()).max() < 1
    assert (np.diff(chosen) < 0).any()


def test_a_generation_is_2_elites_158_crossovers_and_40_mutants():
    search = GeneticAlgorithm(300, 200, 100, np.random.default_rng(0))
    parents, search.generation = search.ask(), 19
    assert 4.99 < abs(parents).max() <= 5
    search.tell(np.arange(200.0))
    children = search.ask()
    assert np.array_equal(children[:2], parents[[199, 198]])
    inherited = (children[:, None] == parents).any(axis=1)
    assert inherited[:160].all()
    assert not inherited[160:].any()
    assert np.median((children[2:160, None] == parents).any(axis=2).sum(axis=1)) == 2
    # The noise of generation 20 has a deviation of 8, on top of a uniform gene.
    assert children[160:].var() == pytest.approx(8**2 + 10**2 / 12, rel=0.05)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_best_genome_climbs_to_a_known_peak(name):
    search = OPTIMIZERS[name](4, 60, 100, np.random.default_rng(0))
    steps = list(evolve(search, lambda genomes: -((genomes - 2) ** 2).sum(axis=1), 100))
    assert (np.diff([fitness for _, fitness in steps]) >= 0).all()
    assert steps[-1][0] == pytest.approx([2] * 4, abs=0.3)


@pytest.mark.parametrize(("name", "stop"), [("ga", 51), ("cma", 31)])
@pytest.mark.parametrize("level", [0.0, -np.inf])
def test_a_flat_fitness_stops_early_and_a_rising_one_does_not(name, stop, level):
    def length(fitness_of):
        search = OPTIMIZERS[name](4, 10, 60, np.random.default_rng(0))
        return len(list(evolve(search, fitness_of, 60)))

    rising = iter(range(60))
    assert length(lambda genomes: np.full(10, level)) == stop
    assert length(lambda genomes: np.full(10, float(next(rising)))) == 60
