"""Check a column of dates for missing values and a lost time zone."""

from typing import Any, cast

from rareboost.table.conform import conform
from rareboost.table.mismatches.check import ColumnCheck, Mismatch
from rareboost.table.table import Table
from rareboost.table.values import Categories, Dates, is_missing


class DateCheck(ColumnCheck):
    def run(self, table: Table, found: list[Mismatch], has_nan: bool = True) -> Any:
        column, values = self.column, table.stored(self.column.name)
        dates = cast(Dates, conform(column, values))
        absent = is_missing(dates)
        found += self._missing(absent.sum())
        if column.time_zone and not dates.time_zone and not absent.all():
            example = f"a time with no zone, such as {dates.ticks[absent.argmin()]!s:.19}"
            advice = f"It is taken to be in {column.time_zone}, as in training. Give its zone."
            found.append(self._mismatch(example, (~absent).sum(), advice))
        # The parts of a few distinct dates are quicker to find than those of every row.
        few = isinstance(values, Categories) and len(values.labels) < len(values) / 10
        return values if few else dates
