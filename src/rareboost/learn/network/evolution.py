"""Evolve a network's weights for a measure, or for squared error.

Without a measure this is Yuan and Liu's scheme. With one, four things temper its overfitting:
inputs are standardised, counts are soft, weights decay, and the folds' networks are averaged.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rareboost.learn.network.encoding import choose_inputs
from rareboost.learn.network.optimizers import OPTIMIZERS, evolve
from rareboost.learn.network.oversampling import check_supply, synthesize
from rareboost.learn.network.population import Batch, Singles, genome_size, pack, score, units_of
from rareboost.learn.task import Learned, Task
from rareboost.measures import Measure, gmean
from rareboost.model.network import Input, Network, Scaled, Unit, encode
from rareboost.model.rule_set import RuleSet
from rareboost.table.values import Floats, Rows

_DECAY = 0.005  # times the squared weights, over the number of rare rows
_LEAST_SPREAD, _FLAG_SPREAD = 0.05, 0.5


class Options(NamedTuple):
    n_hidden: int
    objective: str
    oversample: float | None
    optimizer: str
    population_size: int
    n_generations: int


class Generation(NamedTuple):
    """The best genome so far: its fitness, and its error and counts on its real training rows."""

    fitness: float
    squared_error: float
    tp: float
    fp: float
    tn: float
    fn: float


History = tuple[Generation, ...]


def learn_network(task: Task, options: Options) -> Learned:
    if options.oversample:
        check_supply(task.rare[task.rows])
    inputs, notes = choose_inputs(task.features, task.rows, task.measure is not None)
    if not inputs:
        return Learned(RuleSet(0.0, ()), np.zeros(len(task.oof_rows)), attributes={"history_": ()})
    encoded = encode(inputs, task.features, np.float32)
    # The folds' own networks make the model if between them they have seen every training row.
    suffice = task.k_fold or task.has_validation_set
    folds = task.folds if suffice else [*task.folds, task.final]
    networks, histories, margins = [], [], []
    for k, fold in enumerate(folds):
        step = f"Evolving network {k + 1} of {len(folds)}"
        network, history = _train(task, options, inputs, encoded, fold.train, k, step)
        networks.append(network)
        histories.append(history)
        margins.append(network.margin(task.features.take(fold.validation)))
    kept = slice(None) if suffice else slice(-1, None)
    attributes = {"history_": tuple(histories[kept])}
    scorer = average(networks[kept])
    return Learned(scorer, np.concatenate(margins), attributes=attributes, notes=tuple(notes))


def _train(
    task: Task,
    options: Options,
    inputs: tuple[Input, ...],
    encoded: Singles,
    rows: Rows,
    stream: int,
    step: str,
) -> tuple[Network, History]:
    rng = task.rng(stream)
    x, rare, weight = encoded[:, rows], task.rare[rows], task.weight[rows]
    centre, spread = _standards(inputs, x, wanted=task.measure is not None)
    batch = real = pack((x - centre) / spread, rare, weight)
    if options.oversample:
        count = round(options.oversample * rare.sum())
        made = synthesize(inputs, x[:, rare], count, int(rng.integers(2**31)))
        extra = np.ones(made.shape[1], bool)
        labels, weights = np.append(rare, extra), np.append(weight, extra * weight[rare].mean())
        batch = pack((np.hstack([x, made]) - centre) / spread, labels, weights)
    genes, most = genome_size(len(inputs), options.n_hidden), options.n_generations
    optimizer = OPTIMIZERS[options.optimizer](genes, options.population_size, most, rng)
    champions = []
    for champion in evolve(optimizer, _fitness(task, options, batch, int(rare.sum())), most):
        champions.append(champion)
        task.progress(step, len(champions), most)
    genomes, fitness = map(np.array, zip(*champions, strict=True))
    error = score(real, genomes, True, task.map).squared_error
    lines = np.column_stack([fitness, error, *score(real, genomes, False, task.map).counts])
    history = tuple(Generation(*line) for line in lines.tolist())
    return as_network(inputs, genomes[-1], centre, spread), history


def _standards(inputs: tuple[Input, ...], x: Singles, wanted: bool) -> tuple[Singles, Singles]:
    """Columns to subtract from the inputs and divide them by. A rare label is not magnified."""
    centre, spread = np.zeros((len(x), 1), np.float32), np.ones((len(x), 1), np.float32)
    if wanted:
        for j, (item, values) in enumerate(zip(inputs, x, strict=True)):
            centre[j] = values.mean(dtype=np.float64)
            deviation = max(values.std(dtype=np.float64), _LEAST_SPREAD)
            spread[j] = deviation if isinstance(item, Scaled) else _FLAG_SPREAD
    return centre, spread


def _fitness(task: Task, options: Options, batch: Batch, n_rare: int) -> Callable[[Floats], Floats]:
    measure = task.measure
    if options.objective == "mse":
        return lambda genomes: -score(batch, genomes, True, task.map).squared_error
    if measure is None:
        return lambda genomes: gmean(*score(batch, genomes, False, task.map).counts)
    decay = _DECAY * _room(measure, batch.rare_weight, batch.common_weight) / n_rare

    def fitness(genomes: Floats) -> Floats:
        squares = units_of(genomes, batch.n_inputs) ** 2
        size = squares[..., :-2].sum(axis=(1, 2)) + squares[..., -1].sum(axis=1)  # not the biases
        value = measure.fitness(*score(batch, genomes, True, task.map).counts)
        return np.asarray(value - decay * size)

    return fitness


def _room(measure: Measure, rare: float, common: float) -> float:
    """What a perfect model gains on flagging all or nothing, so that decay suits any unit."""
    tp, fp = np.array([rare, rare, 0.0]), np.array([0.0, common, 0.0])
    perfect, *trivial = measure.fitness(tp, fp, common - fp, rare - tp).tolist()
    room = float(perfect - max(trivial))
    return room if measure.constraint is None and 0 < room < np.inf else 1.0


def as_network(
    inputs: tuple[Input, ...], genome: Floats, centre: Singles, spread: Singles
) -> Network:
    """The network of a genome, with the standardisation folded into its weights."""
    (genes,) = units_of(genome[None], len(inputs))
    weights = genes[:, :-2] / spread.T
    biases = genes[:, -2] - (weights * centre.T).sum(axis=1)
    units = map(Unit, biases.tolist(), map(tuple, weights.tolist()), genes[:, -1].tolist())
    return Network(inputs, float(genome[-1]), tuple(units))


def average(networks: list[Network]) -> Network:
    """One wider network whose margin is the mean of theirs."""
    n = len(networks)
    units = (Unit(u.bias, u.weights, u.vote / n) for network in networks for u in network.units)
    return Network(networks[0].inputs, sum(net.intercept for net in networks) / n, tuple(units))
