"""Results for each part of the rows: a category, a range of numbers or a period."""

from itertools import pairwise

import numpy as np

from rareboost.evaluation import metrics
from rareboost.evaluation.cells import cells_of
from rareboost.evaluation.evaluate import Labelled, measure_of
from rareboost.evaluation.tables import Grid, amount, percent, shown
from rareboost.model.conditions import number_text
from rareboost.model.decisions import Decided
from rareboost.table.schema import conform, infer_schema
from rareboost.table.table import Table
from rareboost.table.values import Categories, Dates, Floats, Values
from rareboost.trained_model import Model

_MOST = 24  # segments; smaller categories are pooled
_FEW_NUMBERS = 12  # up to this many, each number is a segment


def segment_grid(model: Model, table: Table, name: str, rows: Labelled, decided: Decided) -> Grid:
    column = model.schema.by_name.get(name)
    if column is None or column.kind == "text":
        column = infer_schema(table.without(set(table.names) - {name})).columns[0]
    segments = _segments(conform(column, table[name]))
    costs = model.decision.costs
    head = (name, "Rows", "Rare rows", "Flagged", "Precision", "95% interval", "Recall")
    lines = [(*head, "95% interval", *(["Saving"] if costs else []))]
    for code, label in [*enumerate(segments.labels), (-1, "(missing)")]:
        inside = (segments.codes == code) & (rows.weight > 0)
        if not inside.any():
            continue
        value = None if decided.value is None else decided.value[inside]
        cells = cells_of(rows.rare[inside], rows.weight[inside], value, alert=decided.alert[inside])
        figures = metrics.at_threshold(cells, measure_of(model))[1]
        size = (f"{inside.sum():,}", f"{cells.rare_rows():,}")
        rates = (*shown(figures["precision"]), *shown(figures["recall"]))
        money = [shown(metrics.money(cells, costs).saving, amount)[0]] if costs else []
        lines.append((label, *size, shown(figures["alert_share"], percent)[0], *rates, *money))
    return Grid(f"By {name}", "<" + ">" * (len(lines[0]) - 1), lines)


def _segments(values: Values) -> Categories:
    if isinstance(values, Dates):
        return _periods(values)
    if not isinstance(values, Categories):
        return _ranges(values)
    largest = np.argsort(-values.counts(), kind="stable")[:_MOST]
    position = np.full(len(values.labels), len(largest), np.int32)
    position[largest] = np.arange(len(largest))
    rest = f"({len(values.labels) - len(largest):,} others)"
    return Categories(values.lookup(position, -1), (*(values.labels[i] for i in largest), rest))


def _periods(dates: Dates) -> Categories:
    clock = dates.wall_clock(dates.time_zone)
    for unit in "DMY":
        periods = np.unique(clock[~np.isnat(clock)].astype(f"datetime64[{unit}]"))
        if len(periods) <= 1.5 * _MOST:
            break
    codes = np.where(np.isnat(clock), -1, np.searchsorted(periods, clock, side="right") - 1)
    return Categories(codes.astype(np.int32), tuple(map(str, periods)))


def _ranges(numbers: Floats) -> Categories:
    known = numbers[~np.isnan(numbers)]
    ends = np.unique(known)
    if len(ends) <= _FEW_NUMBERS:
        labels = [number_text(end) for end in ends]
    else:
        ends = np.unique(np.quantile(known, [0.2, 0.4, 0.6, 0.8], method="lower"))
        texts = [number_text(end) for end in ends]
        inner = [f"over {low}, up to {high}" for low, high in pairwise(texts)]
        labels = [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(ends, numbers))
    return Categories(codes.astype(np.int32), tuple(labels))
