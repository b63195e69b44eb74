"""Why each row scored as it did: its margin, split exactly between rules or between columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args, overload

import numpy as np
from numpy.typing import NDArray

from rareboost.errors import RareBoostError, check_choice, check_count
from rareboost.features.feature import Feature
from rareboost.features.feature_set import FeatureSet, FeatureTable
from rareboost.model.data import By, ImportanceBy, ModelData, Scorer, rules_and_overrides
from rareboost.model.decisions import Override
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule
from rareboost.model.text.readings import Readings
from rareboost.runtime.text import aligned
from rareboost.table.values import Floats, Ints

_ROWS_SHOWN = 10
_HISTORY_SHOWN = 2  # features, in the reason of one column


class Reason(NamedTuple):
    """What a rule or a column added to one row's margin."""

    text: str  # the rule's conditions, or the column with its value
    contribution: float
    rule: int | None  # its ID
    values: dict[str, float | str | None]  # of the features involved, and of a formula's inputs


class _Contributor(NamedTuple):
    """A rule, an override or a column."""

    name: str
    rule: int | None
    features: tuple[Feature, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Sequence[tuple[Reason, ...]]):
    """Each row's reasons, the largest first: base + its reasons + its rest = its margin.

    An override that decides a row's alert comes before its reasons, and contributes nothing.
    """

    by: By
    base: float
    margin: Floats
    contributions: Floats  # rows by reasons, with 0 where a row has no more
    _chosen: Ints  # positions in _contributors, and -1 where a row has no more
    _contributors: list[_Contributor]
    _readings: Readings

    @cached_property
    def rest(self) -> Floats:
        """What everything besides a row's listed reasons adds to its margin."""
        return np.asarray(self.margin - self.base - self.contributions.sum(axis=1))

    @property
    def names(self) -> NDArray[Any]:
        """The rule's text or the column's name for each of `contributions`, or None."""
        return np.array([*(source.name for source in self._contributors), None])[self._chosen]

    def texts(self) -> dict[str, list[str | None]]:
        """Columns `reason_1`, `reason_2` and so on, for a data frame."""
        texts = self.names
        for source, places in self._places() if self.by == "column" else ():
            if source.rule is None:
                texts[places] = self._readings.texts(source.features, places[0])
        return _numbered("reason", texts)

    def formula_texts(self) -> dict[str, list[str | None]]:
        """Columns `formulas_1` and so on: the `formula_values` of each reason that has any."""
        texts = np.full(self._chosen.shape, None)
        for source, places in self._places():
            if formulas := self._formulas(source):
                texts[places] = self._readings.texts(formulas, places[0])
        return _numbered("formulas", texts)

    def formula_values(self, row: int) -> list[list[str]]:
        """For each of a row's reasons, its rule's formulas, each with its value and its inputs."""
        sources = (self._contributors[i] for i in self._chosen[row] if i >= 0)
        return [[self._text([f], row) for f in self._formulas(source)] for source in sources]

    def _formulas(self, source: _Contributor) -> list[Feature]:
        """None for a column, whose own text has them."""
        tested = () if source.rule is None else source.features
        return [feature for feature in tested if self._readings.is_opaque(feature)]

    def _places(self) -> Iterator[tuple[_Contributor, tuple[Ints, ...]]]:
        """Each contributor that is listed, with its rows and its ranks in them."""
        flat = self._chosen.ravel()
        order = np.argsort(flat, kind="stable")
        listed, starts = np.unique(flat[order], return_index=True)
        for i, places in zip(listed, np.split(order, starts)[1:], strict=True):
            if i >= 0:
                yield self._contributors[i], np.unravel_index(places, self._chosen.shape)

    def _text(self, features: Sequence[Feature], row: int) -> str:
        return self._readings.texts(features, np.array([row]))[0]

    def _reason(self, row: int, rank: int) -> Reason:
        name, rule, features = self._contributors[self._chosen[row, rank]]
        text = self._text(features, row) if rule is None else name
        values = self._readings.values(features, row)
        return Reason(text, float(self.contributions[row, rank]), rule, values)

    def __len__(self) -> int:
        return len(self.margin)

    @overload
    def __getitem__(self, row: int) -> tuple[Reason, ...]: ...
    @overload
    def __getitem__(self, row: slice) -> list[tuple[Reason, ...]]: ...
    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        return tuple(self._reason(row, i) for i in range((self._chosen[row] >= 0).sum()))

    def __repr__(self) -> str:
        lines = []
        for row, reasons in enumerate(self[:_ROWS_SHOWN]):
            cells = []
            for r, formulas in zip(reasons, self.formula_values(row), strict=True):
                text = r.text if r.rule is None else f"#{r.rule} {r.text}"
                cells += [(f"{r.contribution:+.4f}", text), *(("", f"  {f}") for f in formulas)]
            cells += [(f"{self.rest[row]:+.4f}", "the rest"), (f"{self.base:+.4f}", "the base")]
            lines.append(f"Row {row}: margin {self.margin[row]:+.4f}")
            lines.append(aligned([("", *cell) for cell in cells], "<><"))
        if len(self) > _ROWS_SHOWN:
            lines.append(f"and {len(self) - _ROWS_SHOWN:,} more")
        return "\n".join(lines)


def _numbered(prefix: str, texts: NDArray[Any]) -> dict[str, list[str | None]]:
    return {f"{prefix}_{i}": column.tolist() for i, column in enumerate(texts.T, 1)}


def rules_by_contribution(rules: RuleSet) -> Ints:
    """Positions of the rules that move the margin, largest contribution first, ties in order."""
    order = np.argsort(-rules.contributions, kind="stable")
    return np.asarray(order[rules.contributions[order] != 0])


def explain(
    model: ModelData, features: FeatureTable, top: int | None, by: By | None
) -> Explanation:
    scorer, by = model.scorer, model.scorer.explained_by if by is None else by
    if top is not None:
        check_count("top", top, 1)
    check_choice("kind of reason", by, get_args(By))
    if by == "column":
        columns = _columns(scorer, features.definitions)
        contributors = [_column(name, used) for name, used in columns.items()]
        parts = [_largest(each.T, top) for each in _contributions(scorer, features, columns)]
    else:
        rules = scorer.as_rules(". Use explain(X, by='column') or importance")
        contributors = [_contributor(str(rule), rule) for rule in rules.rules]
        parts = list(_largest_rules(rules, features, top))
    width = top or max((chosen.shape[1] for chosen, _ in parts), default=0)
    chosen, added = np.full((features.n_rows, width), -1), np.zeros((features.n_rows, width))
    start = 0
    for positions, amounts in parts:
        block = np.s_[start : start + len(positions), : positions.shape[1]]
        chosen[block], added[block] = positions, amounts
        start += len(positions)
    if by == "column":
        chosen, contributors = _with_main_history(scorer, features, chosen, added, contributors)
    if model.decision.overrides:
        chosen, added = _with_overrides_first(model, features, chosen, added, len(contributors))
        chosen, added = chosen[:, :top], added[:, :top]
        contributors += [_contributor(o.text, o) for o in model.decision.overrides]
    tested = {feature for i in np.unique(chosen) if i >= 0 for feature in contributors[i].features}
    conditions = (c for rule in rules_and_overrides(model) for c in rule.conditions)
    readings, margin = Readings(features, tested, conditions), scorer.margin(features)
    return Explanation(by, scorer.base_margin, margin, added, chosen, contributors, readings)


def _column(name: str, used: list[Feature]) -> _Contributor:
    """Its text starts with the column, also where that acts only in formulas."""
    own = [feature for feature in used if feature.column == name]
    formulas = [feature for feature in used if feature.column != name]
    return _Contributor(name, None, (*(own or [Feature(name)]), *formulas))


def _with_main_history(
    scorer: Scorer, features: FeatureTable, chosen: Ints, added: Floats, columns: list[_Contributor]
) -> tuple[Ints, list[_Contributor]]:
    """An entity may be in dozens of history features, so name those that did most in each row."""
    past = [feature for feature in scorer.features if features.definitions[feature].past]
    own = (np.flatnonzero([feature in column.features for feature in past]) for column in columns)
    crowded = {i: positions for i, positions in enumerate(own) if len(positions) > _HISTORY_SHOWN}
    if not crowded:
        return chosen, columns
    position, result, start = {feature: k for k, feature in enumerate(past)}, chosen.copy(), 0
    groups = {f.text: [f] for f in (*past, *(f for f in scorer.features if f not in position))}
    narrowed: dict[tuple[int, ...], int] = {}
    for parts in _contributions(scorer, features, groups):
        for i, positions in crowded.items():
            rows, ranks = np.nonzero(chosen[start : start + parts.shape[1]] == i)
            pushes = parts[np.ix_(positions, rows)].T * np.sign(added[start + rows, ranks])[:, None]
            main = _largest(pushes, _HISTORY_SHOWN)[0]
            sets, which = np.unique(np.where(main < 0, -1, positions[main]), False, True, axis=0)
            keys = ((i, *each) for each in sets.tolist())
            new = [narrowed.setdefault(key, len(columns) + len(narrowed)) for key in keys]
            result[start + rows, ranks] = np.array(new, np.int64)[which.ravel()]
        start += parts.shape[1]

    def column(i: int, *main: int) -> _Contributor:
        plain = (feature for feature in columns[i].features if feature not in position)
        return columns[i]._replace(features=(*plain, *(past[k] for k in main if k >= 0)))

    return result, [*columns, *(column(*key) for key in narrowed)]


def _contributor(name: str, rule: Rule | Override) -> _Contributor:
    return _Contributor(name, rule.id, tuple(c.feature for c in rule.conditions))


def _with_overrides_first(
    model: ModelData, features: FeatureTable, chosen: Ints, added: Floats, first_override: int
) -> tuple[Ints, Floats]:
    """The reasons, each after the override that decides its row, if there is one."""
    chosen = np.pad(chosen, [(0, 0), (0, 1)], constant_values=-1)
    added = np.pad(added, [(0, 0), (0, 1)])
    for rows, decides in model.decision.override_rules.first_matches(features):
        which, row = np.nonzero(decides)
        row += rows.start
        chosen[row], added[row] = np.roll(chosen[row], 1, 1), np.roll(added[row], 1, 1)
        chosen[row, 0] = first_override + which
    return chosen, added


def importance(model: ModelData, features: FeatureTable, by: ImportanceBy) -> dict[str, float]:
    """Shares of the standard deviations of the contributions, the largest first."""
    check_choice("kind of importance", by, get_args(ImportanceBy))
    if features.n_rows < 2:
        raise RareBoostError("Importance compares rows. Give at least two, or use explain.")
    each_alone = {feature.text: [feature] for feature in model.scorer.features}
    groups = _columns(model.scorer, features.definitions) if by == "column" else each_alone
    names = list(groups)
    sums, squares, first = np.zeros(len(names)), np.zeros(len(names)), None
    for contributions in _contributions(model.scorer, features, groups):
        first = contributions[:, :1] if first is None else first  # a constant then gives exactly 0
        sums += (contributions - first).sum(axis=1)
        squares += np.square(contributions - first).sum(axis=1)
    deviation = np.sqrt(np.maximum(squares - sums**2 / features.n_rows, 0))
    deviation /= deviation.sum() or 1.0
    return {names[i]: float(deviation[i]) for i in np.argsort(-deviation, kind="stable")}


def _largest(contributions: Floats, top: int | None) -> tuple[Ints, Floats]:
    """The positions and sizes of each row's largest contributions."""
    keys = np.where(contributions == 0, np.inf, -contributions)
    order = np.argsort(keys, axis=1, kind="stable")[:, :top]
    amounts = np.take_along_axis(contributions, order, axis=1)
    listed = amounts != 0 if top is None else amounts > 0
    return np.where(listed, order, -1), np.where(listed, amounts, 0.0)


def _largest_rules(
    rules: RuleSet, features: FeatureTable, top: int | None
) -> Iterator[tuple[Ints, Floats]]:
    added, order = np.append(rules.contributions, 0.0), rules_by_contribution(rules)
    if top is not None:
        order = order[added[order] > 0]
    for _, decides in rules.first_matches(features):
        n_rows = decides.shape[1]
        width = top or int(decides.sum(axis=0).max())
        chosen, filled = np.full((n_rows, width), -1), np.zeros(n_rows, np.int64)
        has_room = np.ones(n_rows, bool)
        for rule in order.tolist():
            if len(rows := (decides[rule] & has_room).nonzero()[0]):
                chosen[rows, filled[rows]] = rule
                filled[rows] += 1
                has_room[rows] = filled[rows] < width
        yield chosen, added[chosen]


def _columns(scorer: Scorer, definitions: FeatureSet) -> dict[str, list[Feature]]:
    columns: dict[str, list[Feature]] = {}
    for feature in scorer.features:
        for name in scorer.credited(feature, definitions):
            columns.setdefault(name, []).append(feature)
    return columns


def _contributions(
    scorer: Scorer, features: FeatureTable, groups: dict[str, list[Feature]]
) -> Iterator[Floats]:
    """What each group of features adds. A feature in several groups is split among them."""
    positions: dict[Feature, list[int]] = {}
    for position, group in enumerate(groups.values()):
        for feature in group:
            positions.setdefault(feature, []).append(position)
    return scorer.column_contributions(features, positions, len(groups))
