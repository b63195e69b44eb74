import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rareboost.cli import options as shared
from rareboost.cli.evaluate import Labels, judged
from rareboost.cli.options import option, refuse_overwrite
from rareboost.cli.reading import Reading

if TYPE_CHECKING:
    from rareboost.evaluation.results import Evaluation
    from rareboost.files.source import Source


def report(
    model: shared.ModelFile,
    data: shared.Data,
    *,
    output: Annotated[Path, option("FILE", "The HTML file to write.", "-o", "--output")],
    segment: Annotated[
        list[str] | None, option("COL", "Also give results by this column; may be repeated.")
    ] = None,
    examples: Annotated[
        int, Option(metavar="N", min=0, help="Misses and false alarms to show, with their values.")
    ] = 10,
    target: Labels = None,
    weight: shared.Weight = None,
    reading: Reading,
) -> None:
    """Write one self-contained HTML page on how a model does on labelled rows."""
    from rareboost.evaluation.results import sentence
    from rareboost.report.page import write_report
    from rareboost.trained_model import load

    refuse_overwrite(output, data, model)
    loaded, segments = load(model), segment or []

    def write(source: "Source") -> "Evaluation":
        rows = source.read().table, source.target, weight
        return write_report(
            output, loaded, *rows, segments=segments, examples=examples, verbose=True
        )

    result = judged(write, reading, data, loaded, target, [weight, *segments])
    print(sentence(result.counts))
    print(f"Saved to {output}", file=sys.stderr)
