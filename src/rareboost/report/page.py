"""Gather what the report shows, and write the page."""

import hashlib
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import jinja2
import msgspec
import numpy as np

from rareboost._version import __version__
from rareboost.errors import RareBoostError, check_count, listing
from rareboost.evaluation import results, tables
from rareboost.evaluation.evaluate import Labelled, as_model, conclude, labelled, summarise
from rareboost.evaluation.results import Evaluation
from rareboost.model.data import features_for
from rareboost.model.text import printing
from rareboost.model.text.rule_lists import is_staged
from rareboost.partitions.lazy import in_memory
from rareboost.report import charts
from rareboost.report.mistakes import worst
from rareboost.report.rules import RuleLine, rule_lines
from rareboost.report.segments import segment_grid
from rareboost.report.thresholds import Stops, stops_of
from rareboost.runtime.atomic import check_writable, replacing
from rareboost.runtime.progress import progress_bar
from rareboost.runtime.text import printable
from rareboost.table.checks import data_warnings
from rareboost.table.schema import Schema, conform
from rareboost.table.table import Table, as_table
from rareboost.table.values import as_bytes
from rareboost.trained_model import Model

_MOST_RULES = 300
_SAMPLE = 50_000  # rows that give the columns' importance


def write_report(
    path: str | os.PathLike[str],
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    segments: str | Sequence[str] = (),
    examples: int = 10,
    verbose: bool = False,
) -> Evaluation:
    """Write one HTML file on how a model does on labelled rows, and return its evaluation.

    Results are also broken down by each column in `segments`. The file shows the values of up to
    `examples` misses and as many false alarms; with 0 it holds no single row.
    """
    model = as_model(model)
    check_count("examples", examples, 0)
    if not isinstance(path, str | os.PathLike):
        raise RareBoostError("Give the file to write first: write_report(path, model, X).")
    check_writable(path)
    table = as_table(in_memory(X))
    segments = [segments] if isinstance(segments, str) else list(dict.fromkeys(segments))
    for name in segments:
        table.require(name, "segment column")
    rows = labelled(model, table, y, sample_weight)
    rows = rows._replace(table=model.schema.align(rows.table, model.columns))
    if len(np.unique(rows.rare[rows.weight > 0])) < 2:
        raise RareBoostError(
            f"A report needs rows that are labelled {listing(model.target.rare)} and rows that "
            "are not. Give both, or use `evaluate`."
        )
    with progress_bar(verbose) as progress:
        progress("Scoring", 0, None)
        decided = model.decide(rows.table)
        override = model.decision.override_rules.margin(features_for(model, rows.table))
        summary = summarise([model], rows, [decided])
        result = conclude([model], [], summary, weighted=sample_weight is not None)
        curve, stops = summary.own[0].ranked()[0], stops_of(model, rows, decided, override)
        progress("Measuring each rule", 0, None)
        importance = _importance(model, rows.table)
        lines = rule_lines(model, rows, decided, override)
        page = _template().render(
            model=model,
            size=printing.size(model),
            policy=printing.footer(model),
            staged=bool(model.rules) and is_staged(model.scorer.as_rules().stages),
            result=result,
            slider=_slider(stops, result),
            precision_recall=charts.precision_recall(stops, curve.tp[-1], curve.fp[-1]),
            roc=charts.roc(curve),
            gains=charts.gains(curve, result.rows),
            calibration=charts.calibration(result),
            rules=_most_telling(lines),
            importance=importance,
            segments=[segment_grid(model, table, name, rows, decided) for name in segments],
            mistakes=worst(model, rows, decided, list(importance), examples) if examples else None,
            data_warnings=_data_warnings(model, rows),
            provenance=_provenance(model, rows, result),
        )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return result


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rareboost.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"tables": tables, "results": results}
    environment.globals |= {"WIDTH": charts.WIDTH, "HEIGHT": charts.HEIGHT}
    environment.filters |= {"percent": tables.percent, "amount": tables.amount}
    environment.filters |= {"printable": printable, "listing": listing, "commas": "{:,}".format}
    return environment.get_template("report.html")


def _slider(stops: Stops, result: Evaluation) -> dict[str, Any]:
    counts = result.counts
    return {
        "tp": stops.tp.tolist(),
        "fp": stops.fp.tolist(),
        "saving": None if stops.saving is None else stops.saving.tolist(),
        "labels": stops.labels,
        "own": stops.own,
        "rare": counts.tp + counts.fn,
        "common": counts.fp + counts.tn,
        "size": [charts.WIDTH, charts.HEIGHT],
    }


def _most_telling(lines: list[RuleLine]) -> list[RuleLine]:
    if len(lines) <= _MOST_RULES:
        return lines
    return sorted(lines, key=lambda r: (-r.alone, -abs(r.vote) * r.coverage**0.5))[:_MOST_RULES]


def _importance(model: Model, table: Table) -> dict[str, float]:
    if table.n_rows > _SAMPLE:
        table = table.take(np.random.default_rng(0).choice(table.n_rows, _SAMPLE, replace=False))
    return model.importance(table)


def _data_warnings(model: Model, rows: Labelled) -> list[tuple[str, str]]:
    """Those from training, and any new ones about the training columns that these rows have."""
    record, table = model.training, rows.table
    columns = tuple(c for c in model.schema.usable if c.name in table.names)
    try:
        found = data_warnings(table, Schema(columns), rows.rare, set(table.names))
    except RareBoostError as error:  # in a column that the model does not read
        found = [str(error)]
    return [
        *(("In training", note) for note in filter(None, [*record.notes, record.unmet])),
        *(("In these rows", note) for note in found if note not in record.notes),
    ]


def _rows_hash(model: Model, rows: Labelled) -> str:
    """SHA-256 of the labels, the weights and the columns that the model reads."""
    digest = hashlib.sha256(rows.rare.tobytes() + rows.weight.tobytes())
    for name in model.columns:
        digest.update(as_bytes(conform(model.schema.by_name[name], rows.table[name])))
    return digest.hexdigest()


def _provenance(model: Model, rows: Labelled, result: Evaluation) -> dict[str, str]:
    record = model.training
    settings = {name: value for name, value in record.settings.items() if value is not None}
    seed = settings.pop("random_state", "not recorded")
    versions = [f"rareboost {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in ("numpy", "numba", "polars")]
    return {
        "These rows": f"{result.rows:,}, {result.rare_rows:,} of them rare",
        "Their hash": _rows_hash(model, rows),
        "Training rows": f"{record.rows:,}, {record.rare_rows:,} of them rare",
        "Training hash": record.data_hash,
        "Model hash": hashlib.sha256(msgspec.json.encode(model)).hexdigest(),
        "Method": record.method,
        "Measure": record.measure or ("expected saving" if record.money else "none"),
        "Seed": str(seed),
        "Settings": ", ".join(f"{name}={value}" for name, value in settings.items()),
        "Trained with": f"rareboost {record.version}",
        "Reported with": ", ".join(versions),
    }
