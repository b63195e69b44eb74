"""The network's G-mean on the paper's sets, its speed against PyGAD, and its memory and scaling."""

import argparse
import multiprocessing
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import replicate_yuan as yuan
import suite
from threadpoolctl import threadpool_limits

from rareboost import MeasureNetClassifier, RareBoostWarning
from rareboost.learn.network.optimizers import GeneticAlgorithm
from rareboost.learn.network.population import genome_size, pack, score, units_of
from rareboost.measures import gmean
from rareboost.runtime.threads import thread_map

HEADINGS = {
    "Baseline": "Published, squared error",
    "SMOTE": "Published, squared error with SMOTE",
    "MOT": "Published, G-mean",
    "Default (cma)": "Default, CMA-ES",
    "Default, but ga": "Default, genetic algorithm",
    "cma": "CMA-ES",
    "ga": "Genetic algorithm",
}
SIZE, HIDDEN = 200, 5


def halves(name: str, seed: int) -> list[np.ndarray]:
    return yuan.halves(name, suite.DATA / "paper" / yuan.FILES[name], seed)


def held_out(name: str, seed: int, quick: bool) -> dict[str, float]:
    warnings.simplefilter("ignore", RareBoostWarning)
    X, X_test, y, y_test = halves(name, seed)
    build = partial(yuan.estimator, name=name, seed=seed, quick=quick)
    networks = {scheme: build(scheme) for scheme in yuan.SCHEMES}
    networks["Default (cma)"] = build("Default network")
    networks["Default, but ga"] = build("Default network").set_params(optimizer="ga")
    return {
        key: suite.gmean(y_test, net.fit(X, y).predict(X_test)) for key, net in networks.items()
    }


def quality(pool: ProcessPoolExecutor, quick: bool) -> pd.DataFrame:
    seeds = range(1 if quick else 10)
    jobs = {name: [pool.submit(held_out, name, s, quick) for s in seeds] for name in yuan.FILES}
    means = {name: pd.DataFrame([job.result() for job in jobs[name]]).mean() for name in jobs}
    return pd.DataFrame(means).T.rename(columns=HEADINGS).rename_axis("Mean test G-mean")


def by_optimizer(name: str, optimizer: str) -> float:
    warnings.simplefilter("ignore", RareBoostWarning)
    network = MeasureNetClassifier(optimizer=optimizer, n_jobs=1)
    return np.mean(
        [suite.gmean(v, network.fit(X, y).predict(U)) for X, y, U, v in suite.splits(name)]
    )


def optimizers(pool: ProcessPoolExecutor) -> pd.DataFrame:
    """The default is the one that wins here and on the paper's sets together."""
    names = [name for name in suite.names() if suite.load(name)[0].size < 100_000]
    jobs = {o: {name: pool.submit(by_optimizer, name, o) for name in names} for o in ("cma", "ga")}
    table = pd.DataFrame(jobs).map(lambda job: job.result())
    table.loc["**mean**"] = table.mean()
    return table.rename(columns=HEADINGS).rename_axis("Mean test G-mean")


def ours(X: np.ndarray, y: np.ndarray, generations: int, threads: int) -> None:
    """The estimator's own optimiser and kernel, without its early stop."""
    batch = pack(X.T.astype(np.float32), y, np.ones(len(y)))
    genes = genome_size(X.shape[1], HIDDEN)
    search = GeneticAlgorithm(genes, SIZE, generations, np.random.default_rng(0))
    with thread_map(threads) as run:
        for _ in range(generations):
            search.tell(gmean(*score(batch, search.ask(), False, run).counts))


def with_pygad(dtype: type, X: np.ndarray, y: np.ndarray, generations: int, threads: int) -> None:
    import pygad

    inputs = np.vstack([X.T, np.ones(len(y))]).astype(dtype)

    def fitness(_, genomes: np.ndarray, __) -> np.ndarray:
        genomes = genomes.astype(dtype)
        units = units_of(genomes, X.shape[1])
        hidden = -units[..., :-1].reshape(-1, len(inputs)) @ inputs  # all networks in one product
        with np.errstate(over="ignore"):
            np.reciprocal(np.add(np.exp(hidden, out=hidden), 1, out=hidden), out=hidden)
        votes = units[:, None, :, -1]
        alert = (votes @ hidden.reshape(len(genomes), HIDDEN, -1))[:, 0] > -genomes[:, -1:]
        return np.sqrt(alert[:, y].mean(axis=1) * (1 - alert[:, ~y].mean(axis=1)))

    search = pygad.GA(
        num_generations=generations,
        sol_per_pop=SIZE,
        num_genes=genome_size(X.shape[1], HIDDEN),
        num_parents_mating=SIZE // 2,
        fitness_func=fitness,
        fitness_batch_size=SIZE,
        init_range_low=-5,
        init_range_high=5,
        parent_selection_type="sus",
        crossover_type="scattered",
        mutation_num_genes=1,  # its cheapest mutation
        keep_elitism=2,
        random_seed=0,
        suppress_warnings=True,
    )
    with threadpool_limits(threads):
        search.run()


def speed(quick: bool) -> pd.DataFrame:
    X, _, y, _ = halves("Wine", 0)
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    generations, repeats, rows = (2, 1, {}) if quick else (100, 2, {})
    ours(X, y, 1, 1)  # loads the kernel
    with_pygad(np.float64, X, y, 1, 1)
    for threads in (1, 2):
        own, double, single = (
            min(suite.timed(work, X, y, generations, threads) for _ in range(repeats))
            for work in (ours, partial(with_pygad, np.float64), partial(with_pygad, np.float32))
        )
        rows[threads] = {
            "rareboost, s": own,
            "PyGAD, s": double,
            "PyGAD / rareboost": double / own,
            "PyGAD with float32 fitness, s": single,
            "PyGAD with float32 / rareboost": single / own,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Threads")


def on_credit(rows: int, generations: int) -> dict[str, float]:
    """Run in a process of its own, whose peak memory includes the imports and the data."""
    X, y = suite.load("give_me_some_credit")
    MeasureNetClassifier(n_generations=1).fit(X[:2000], y[:2000])
    network = MeasureNetClassifier(n_generations=generations)
    seconds = suite.timed(network.fit, X[:rows], y[:rows])
    done = sum(map(len, network.history_))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "Fit, s": seconds,
        "Generations": str(done),
        "Microseconds per row and generation": 1e6 * seconds / rows / done,
        "Peak GB": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny run, to see that it works")
    quick = parser.parse_args().quick
    spawn, scaling = multiprocessing.get_context("spawn"), {}
    for rows in (3_000,) if quick else (37_500, 75_000, 150_000):
        with ProcessPoolExecutor(1, spawn) as pool:
            scaling[f"{rows:,}"] = pool.submit(on_credit, rows, 2 if quick else 100).result()
    table = pd.DataFrame.from_dict(scaling, orient="index")
    print(suite.markdown(table.rename_axis("Rows of give_me_some_credit"), 2), end="\n\n")
    print(f"{SIZE} networks for 100 generations on Wine's training half:\n")
    print(suite.markdown(speed(quick), 2), end="\n\n")
    with ProcessPoolExecutor(2, spawn) as pool:
        print(suite.markdown(quality(pool, quick)), end="\n\n")
        if not quick:
            print(suite.markdown(optimizers(pool)))


if __name__ == "__main__":
    main()
