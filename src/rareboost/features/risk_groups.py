"""The risk group of a label, in a column that has too many labels for rules to list."""

from functools import cached_property
from typing import cast

import numpy as np

from rareboost.features.columns import ColumnFeature
from rareboost.features.tokenizer import quote_label, quote_name
from rareboost.runtime.text import counted
from rareboost.table.schema import Column, RiskGroup
from rareboost.table.table import Table
from rareboost.table.values import Categories, Floats

_EXAMPLES = 3


class RiskGroupOf(ColumnFeature):
    """The groups are numbered from 1, the safest. One lists no labels, and takes all the others."""

    categorical, opaque = False, True

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        name, groups = quote_name(column.name), column.risk_groups
        self.usual = next(n for n, group in enumerate(groups, 1) if group.labels is None)
        lines = (
            f"  {n}: {_text(group)}" for n, group in enumerate(groups, 1) if group.labels != ()
        )
        heading = f"risk_group({name}) goes by each label's share of rare rows in training:"
        self.notes = ("\n".join([heading, *lines]),)

    @cached_property
    def _numbers(self) -> dict[str, float]:
        groups = enumerate(self.column.risk_groups, 1)
        return {self.key(label): n for n, group in groups for label in group.labels or ()}

    def values(self, table: Table) -> Floats:
        labels = cast(Categories, super().values(table))
        numbers = [self._numbers.get(self.key(label), self.usual) for label in labels.labels]
        return labels.lookup(np.array(numbers, np.float64), np.nan)


def _text(group: RiskGroup) -> str:
    risk = f"about {group.lift:.2g} times the average risk"
    if group.labels is None:
        return f"{risk}; every other label, new ones too"
    examples = ", ".join(map(quote_label, group.labels[:_EXAMPLES]))
    such = ", such as" if len(group.labels) > _EXAMPLES else ":"
    return f"{risk}; {counted(len(group.labels), 'label')}{such} {examples}"
