"""Find format mismatches: cells to score that are not written as they were in training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError, warn
from rareboost.files.limits import excerpt
from rareboost.table.schema import Column
from rareboost.table.values import Floats

_MIN_VALUES = 10  # to be sure of a column's scale


class TrainingValues(NamedTuple):
    labels: Mapping[str, Sequence[str]]
    quantiles: Mapping[str, Sequence[float]]


@dataclass
class MismatchChecker:
    """Warns once for each column, however many batches there are."""

    file: str
    training: TrainingValues | None
    warned: set[str] = field(default_factory=set)

    def check_labels(self, column: Column, labels: Iterable[str]) -> None:
        known = self.training.labels.get(column.name, ()) if self.training else ()
        if not known or column.name in self.warned:
            return
        keys, similar = set(map(column.key, known)), {_normalised(label): label for label in known}
        for label in labels:
            if column.key(label) not in keys and (match := similar.get(_normalised(label))):
                self._warn(
                    column.name,
                    f"holds {excerpt(label)}, which looks like {excerpt(match)} but is scored as "
                    "another label. If they are one, spell it as in training.",
                )
                return

    def check_percent(self, values: pl.Series, stored: bool) -> None:
        """12% is 12 in text, but is `stored` as 0.12 in a workbook."""
        name = values.name
        problem = f"is in per cent, and 12% is read as {0.12 if stored else 12} here"
        remedy = "Write it as plain numbers on the scale of the training file."
        if self.training is None:
            other = "12 in a text file" if stored else "0.12 in a workbook"
            self._warn(name, f"{problem}, but as {other}. Check that training had this scale.")
            return
        new = _magnitudes(values.cast(pl.Float64).to_numpy())
        trained = _magnitudes(np.array(self.training.quantiles.get(name, ())))
        large, small = (trained, new) if stored else (new, trained)
        if not (len(new) and len(trained)) or np.median(large) <= 10 * np.median(small):
            return
        problem += (
            f". Its values are near {np.median(new):.3g}, "
            f"but were near {np.median(trained):.3g} in training. {remedy}"
        )
        if len(new) >= _MIN_VALUES and np.median(large) > small.max():
            raise RareBoostError(f"{self.file}: column {name!r} {problem}")
        self._warn(name, problem)

    def _warn(self, column: str, problem: str) -> None:
        if column not in self.warned:
            self.warned.add(column)
            warn(f"{self.file}: column {column!r} {problem}")


def _normalised(label: str) -> str:
    words = normalize("NFKC", label).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".,;")


def _magnitudes(values: Floats) -> Floats:
    nonzero: Floats = values[np.isfinite(values) & (values != 0)]
    return np.abs(nonzero)
