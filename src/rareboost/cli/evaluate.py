import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rareboost.cli import options as shared
from rareboost.cli.batches import Memory, Scheduler, open_parts
from rareboost.cli.options import option
from rareboost.cli.reading import Reading
from rareboost.errors import RareBoostError, warn

if TYPE_CHECKING:
    from rareboost.evaluation.results import Evaluation
    from rareboost.files.source import Source
    from rareboost.trained_model import Model

Labels = Annotated[str | None, option("COL", "The column of labels, if not the model's own.")]


def evaluate(
    model: shared.ModelFile,
    data: shared.Data,
    *,
    against: Annotated[
        list[Path] | None, option("MODEL", "Compare with this model; may be repeated.")
    ] = None,
    target: Labels = None,
    weight: shared.Weight = None,
    as_json: shared.Json = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
    threads: shared.Threads = -1,
    reading: Reading,
) -> None:
    """Measure a model on labelled rows, with 95% intervals."""
    from rareboost.evaluation.evaluate import evaluate
    from rareboost.trained_model import load

    loaded, others = load(model), {str(path): load(path) for path in against or ()}
    needed = [weight, *(name for other in others.values() for name in other.columns)]

    def judge(source: "Source") -> "Evaluation":
        with open_parts(source, memory, scheduler, threads) as parts:
            return evaluate(loaded, parts, source.target, weight, against=others, verbose=True)

    result = judged(judge, reading, data, _knowing(loaded, others.values()), target, needed)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def judged(
    judge: Callable[["Source"], "Evaluation"],
    reading: Reading,
    data: str,
    model: "Model",
    target: str | None,
    extra: list[str | None],
) -> "Evaluation":
    """Read every training column, to recognise training rows, unless an unused one is broken."""
    source = partial(reading.scoring, data, model, labelled=True, target=target, extra=extra)
    try:
        return judge(source(every_column=True))
    except RareBoostError as error:
        unused = set(model.schema.by_name) - {*model.columns, *extra}
        broken = any(f"column {name!r}".lower() in str(error).lower() for name in unused)
        if not broken or data == "-" or Path(data).is_fifo():  # a pipe cannot be read again
            raise
        result = judge(source())
        warn(f"A column that the model does not read was skipped. {error}")
        return result


def _knowing(model: "Model", others: Iterable["Model"]) -> "Model":
    """The model with a schema that also types the columns that only the others use."""
    from msgspec.structs import replace

    columns = dict(model.schema.by_name)
    for other in others:
        for name in other.columns:
            if name not in columns or columns[name].left_out:
                columns[name] = other.schema.by_name[name]
    return replace(model, schema=replace(model.schema, columns=tuple(columns.values())))
