"""Run a pass over a Dask DataFrame as one graph.

After a shuffle, a sort or a merge, each partition depends on all of the source. Computing them one
at a time would repeat that work for each.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rareboost.partitions.cluster import on_cluster
from rareboost.partitions.parts import Job


def delayed_partitions(frame: Any) -> list[Any]:
    """Only simplified: Dask's full optimiser joins partitions, the more so for fewer columns."""
    return list(frame.simplify().to_delayed(optimize_graph=False))


def as_one_graph(jobs: Iterable[Job]) -> Iterator[Any]:
    """On the current Dask client or, without one, on Dask's own threads."""
    try:
        from distributed import get_client

        client = get_client()
    except (ImportError, ValueError):
        return _locally(jobs)
    return on_cluster(client, _fetches(client, jobs))


def _fetches(client: Any, jobs: Iterable[Job]) -> Iterator[Job]:
    """Results wait on the workers, which can spill them, and each is freed once it is fetched."""
    import dask

    results = deque(client.persist([dask.delayed(function)(part) for function, part in jobs]))
    while results:
        yield _unchanged, results.popleft()


def _unchanged(result: Any) -> Any:
    return result


def _locally(jobs: Iterable[Job]) -> Iterator[Any]:
    """Dask chooses the order of the work, so results wait on disk for their turn."""
    import dask

    with TemporaryDirectory(
        prefix="rareboost-", dir=dask.config.get("temporary-directory")
    ) as temp:
        save = dask.delayed(_save)
        tasks = [save(*job, Path(temp, str(position))) for position, job in enumerate(jobs)]
        for path in dask.compute(*tasks):
            yield pickle.loads(path.read_bytes())


def _save(function: Callable[[Any], Any], part: Any, path: Path) -> Path:
    path.write_bytes(pickle.dumps(function(part)))
    return path
