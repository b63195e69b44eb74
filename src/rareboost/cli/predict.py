import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from rareboost.cli import options as shared
from rareboost.cli.batches import Memory, Scheduler, open_parts
from rareboost.cli.options import option, refuse_overwrite
from rareboost.cli.reading import Reading
from rareboost.errors import RareBoostError, check_count

if TYPE_CHECKING:
    import polars as pl

    from rareboost.trained_model import Model

_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".xlsx", ".xls", ".json", ".jsonl", ".arrow", ".feather", ".zip", ".tsv")


class _Batch(NamedTuple):
    output: "pl.DataFrame | bytes"
    rows: int
    alerts: int


def predict(
    model: shared.ModelFile,
    data: shared.Data,
    *,
    output: Annotated[
        Path | None, option("FILE", "CSV, or Parquet by its extension.", "-o", "--output")
    ] = None,
    keep: Annotated[
        list[str] | None, option("COL", "Copy a column to the output; may be repeated.")
    ] = None,
    reasons: Annotated[int | None, option("N", "Add each row's N strongest reasons.")] = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    threads: shared.Threads = -1,
    reading: Reading,
) -> None:
    """Score every row, in order: its probability, its alert and its predicted label."""
    from rareboost.partitions.writing import write_bytes, write_parquet
    from rareboost.runtime.progress import progress_bar
    from rareboost.runtime.text import counted
    from rareboost.trained_model import load

    if output is not None:
        refuse_overwrite(output, data, model)
        if output.suffix.lower() in _NOT_WRITTEN:
            raise RareBoostError(f"Cannot write {output.suffix}. Name a .csv or .parquet file.")
    loaded, kept = load(model), list(dict.fromkeys(keep or ()))
    if reasons is not None:
        check_count("--reasons", reasons, 1)
    source = reading.scoring(data, loaded, keep=kept)
    parquet = output is not None and output.suffix.lower() in _PARQUET
    rows = alerts = 0

    def blocks(batches: Iterable[_Batch]) -> Iterator[Any]:
        nonlocal rows, alerts
        for batch in batches:
            rows, alerts = rows + batch.rows, alerts + batch.alerts
            yield batch.output

    with (
        open_parts(source, memory, scheduler, threads) as parts,
        progress_bar(output is not None or not sys.stdout.isatty()) as progress,
    ):
        score = partial(_score, loaded, kept, reasons, parquet)
        scored = blocks(parts.map(score, step="Scoring", progress=progress))
        if output is None:
            return _print(scored)
        (write_parquet if parquet else write_bytes)(scored, output)
    print(f"Flagged {alerts:,} of {counted(rows, 'row')}. Saved to {output}", file=sys.stderr)


def _score(
    model: "Model",
    keep: list[str],
    reasons: int | None,
    parquet: bool,
    frame: "pl.DataFrame",
    position: int,
) -> _Batch:
    import polars as pl

    from rareboost.partitions.files import KEPT
    from rareboost.partitions.writing import csv_bytes

    decided = model.decide(frame, n_jobs=1)
    alert = pl.Series(decided.alert)
    scores = {
        "probability": pl.Series(decided.probability),
        "alert": alert.cast(pl.Int8),
        "prediction": pl.Series(model.target.outcomes).gather(alert.cast(pl.UInt32)),
    }
    if decided.band is not None:
        scores["band"] = pl.Series(decided.band, dtype=pl.String)
    if reasons:
        texts = model.explain(frame, reasons).texts()
        scores |= {name: pl.Series(cells, dtype=pl.String) for name, cells in texts.items()}
    for name in keep:
        if name in scores:
            raise RareBoostError(f"The output has its own column {name!r}. Rename it to keep it.")
    kept = {name: frame[KEPT + name] for name in keep}
    result = pl.DataFrame(kept | scores)
    block = result if parquet else csv_bytes(result, header=position == 0)
    return _Batch(block, result.height, int(decided.alert.sum()))


def _print(blocks: Iterable[bytes]) -> None:
    from rareboost.runtime.text import printable

    try:
        for block in blocks:
            if sys.stdout.isatty():
                block = "\n".join(map(printable, block.decode().split("\n"))).encode()
            sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise RareBoostError(f"Cannot write the output: {error.strerror}.") from error
