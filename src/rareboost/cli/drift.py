import json
from typing import Annotated

from typer import Exit

from rareboost.cli import options as shared
from rareboost.cli.options import option
from rareboost.cli.reading import Reading


def drift(
    model: shared.ModelFile,
    data: shared.Data,
    *,
    time: Annotated[str | None, option("COL", "Also compare each period of this column.")] = None,
    target: Annotated[
        str | None, option("COL", "Labels, if not in the model's own target column.")
    ] = None,
    weight: shared.Weight = None,
    as_json: shared.Json = False,
    reading: Reading,
) -> None:
    """Compare new rows with a model's training profile. Exits 1 on a material change."""
    from rareboost.monitoring.drift import drift as compared
    from rareboost.trained_model import load

    loaded = load(model)
    labelled = True if target else None
    source = reading.scoring(data, loaded, labelled=labelled, target=target, extra=[time, weight])
    result = compared(loaded, source.read().table, source.target, weight, time, verbose=True)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    if result.material:
        raise Exit(1)
