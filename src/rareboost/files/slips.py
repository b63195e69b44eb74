"""Cells of a file to score that can be read, but are not written as in the training file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
import polars as pl

from rareboost.errors import RareBoostError, warn
from rareboost.files.raw import shown
from rareboost.table.schema import Column
from rareboost.table.values import Floats

_ENOUGH = 10  # values, to be sure of a column's scale


@dataclass(frozen=True)
class Seen:
    """What a model remembers of its training values."""

    labels: Mapping[str, Sequence[str]]
    quantiles: Mapping[str, Sequence[float]]


@dataclass
class Slips:
    """Each column is warned of once, however many batches there are."""

    name: str  # of the file
    seen: Seen | None
    warned: set[str] = field(default_factory=set)

    def check_labels(self, column: Column, labels: Iterable[str]) -> None:
        known = self.seen.labels.get(column.name, ()) if self.seen else ()
        if not known or column.name in self.warned:
            return
        keys, alike = set(map(column.key, known)), {_plainly(label): label for label in known}
        for label in labels:
            if column.key(label) not in keys and (meant := alike.get(_plainly(label))):
                self._warn(
                    column.name,
                    f"holds {shown(label)}, which looks like {shown(meant)} but is scored as "
                    "another label. If they are one, spell it as in training.",
                )
                return

    def check_percent(self, values: pl.Series, stored: bool) -> None:
        """12% is 12 in text, but is `stored` as 0.12 in a workbook."""
        how = f"is in per cent, and 12% is read as {0.12 if stored else 12} here"
        remedy = "Write it as plain numbers on the scale of the training file."
        if self.seen is None:
            other = "12 in a text file" if stored else "0.12 in a workbook"
            self._warn(values.name, f"{how}, but as {other}. Check that training had this scale.")
            return
        found = _sizes(values.cast(pl.Float64).to_numpy())
        trained = _sizes(np.array(self.seen.quantiles.get(values.name, ())))
        large, small = (trained, found) if stored else (found, trained)
        if not (len(found) and len(trained)) or np.median(large) <= 10 * np.median(small):
            return
        how += (
            f". Its values are near {np.median(found):.3g}, "
            f"but were near {np.median(trained):.3g} in training. {remedy}"
        )
        if len(found) >= _ENOUGH and np.median(large) > small.max():
            raise RareBoostError(f"{self.name}: column {values.name!r} {how}")
        self._warn(values.name, how)

    def _warn(self, column: str, problem: str) -> None:
        if column not in self.warned:
            self.warned.add(column)
            warn(f"{self.name}: column {column!r} {problem}")


def _plainly(label: str) -> str:
    words = normalize("NFKC", label).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".,;")


def _sizes(values: Floats) -> Floats:
    sizes: Floats = np.abs(values)
    return sizes[np.isfinite(sizes) & (sizes > 0)]
