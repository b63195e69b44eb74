"""How a column differs from its profile, and what that does to the alerts.

The effect is measured by repair. Every changed column is moved back to its training distribution,
and the rows are scored like that, and then with each change let through alone.
"""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from rareboost.errors import listing
from rareboost.features.feature import FeatureDefinition, FeatureValues
from rareboost.features.feature_set import FeatureTable
from rareboost.features.scanner import quote_label
from rareboost.learn.profiling import draw_by_weight
from rareboost.model.profile import Labels, Numbers, Profile, tie_ends
from rareboost.monitoring.results import Change, Kind
from rareboost.monitoring.significance import beyond_chance, surprise
from rareboost.table.table import typed_table
from rareboost.table.values import Categories, Floats, Values, is_missing
from rareboost.trained_model import Model

# A share that moves this far is material whatever it does to the alerts.
_MORE_MISSING, _MORE_UNSEEN, _MOVED = 0.05, 0.02, 0.15
_MOST_ROWS = 30_000  # scored again for each changed column
_MOST_REPAIRS = 40


def column_changes(
    model: Model, profile: Profile, features: FeatureTable, repeats: int, many_alerts: float
) -> list[Change]:
    """`repeats` counts the tables tested alike. An effect of `many_alerts` or more is material."""
    tests = sum(2 + len(s.labels if isinstance(s, Labels) else s.cuts) for s in profile.columns)
    bar, found = beyond_chance(tests * repeats), []
    for spread in profile.columns:
        values, definition = features[spread.feature], features.definitions[spread.feature]
        if changes := list(_differences(spread, definition, values, profile.rows, bar)):
            found.append((spread, changes))
    if not found:
        return []
    found.sort(key=lambda pair: -max(abs(c.found - c.expected) for c in pair[1]))
    sample = features.take(draw_by_weight(np.ones(features.n_rows), _MOST_ROWS), cached=True)
    mended = {spread.feature.column: _repaired(spread, sample) for spread, _ in found}

    def alerts(unmended: str | None) -> float:
        def values(name: str) -> Values:
            return mended[name] if name in mended and name != unmended else sample.table[name]

        share = model.alert(typed_table(sample.table.names, sample.n_rows, values)).mean()
        return float(share) * features.n_rows

    usual, result = alerts(None), list[Change]()
    for spread, changes in found[:_MOST_REPAIRS]:
        effect = alerts(spread.feature.column) - usual
        large = abs(effect) >= many_alerts
        result += [replace(c, effect=effect, material=c.material or large) for c in changes]
    return result + [change for _, changes in found[_MOST_REPAIRS:] for change in changes]


def _differences(
    spread: Numbers | Labels,
    definition: FeatureDefinition,
    values: FeatureValues,
    base: float,
    bar: float,
) -> Iterator[Change]:
    """`base` is the number of rows that the profile rests on."""
    absent = is_missing(values)
    if surprise(spread.missing, base, share := float(absent.mean()), len(absent)) > bar:
        large = abs(share - spread.missing) >= _MORE_MISSING
        yield _change("missing", spread, "is missing", spread.missing, share, large)
    if absent.all():
        return
    base *= 1 - spread.missing
    if isinstance(spread, Labels):
        assert isinstance(values, Categories)
        yield from _other_labels(spread, definition, values, base, bar)
    elif spread.cuts:
        assert isinstance(values, np.ndarray)
        yield from _other_numbers(spread, np.sort(values[~absent]), base, bar)


def _change(
    kind: Kind, spread: Numbers | Labels, what: str, expected: float, found: float, large: object
) -> Change:
    text, column = f"{spread.feature.text} {what}", spread.feature.column
    return Change(kind, text, float(expected), float(found), bool(large), column=column)


def _other_labels(
    spread: Labels, definition: FeatureDefinition, values: Categories, base: float, bar: float
) -> Iterator[Change]:
    cells, expected = _cells(spread, definition, values), _shares(spread)
    present = np.bincount(cells, minlength=len(expected))[: len(expected)]
    found = present / present.sum()
    telling = surprise(expected, base, found, present.sum()) > bar
    if telling[-1] and found[-1] > expected[-1]:
        counts = values[cells == len(spread.labels)].counts()
        names = (values.labels[i] for i in np.argsort(-counts, kind="stable") if counts[i])
        what = f"has unseen{' or rare' * bool(expected[-1] >= 1e-3)} labels: {listing(names, 2)}"
        large = found[-1] - expected[-1] >= _MORE_UNSEEN
        yield _change("unseen", spread, what, expected[-1], found[-1], large)
    if telling[:-1].any():
        # A label that has halved or doubled says more than a common one that gave way to it.
        size = np.abs(found - expected) / np.sqrt(found + expected + 1e-12)
        k = int(np.argmax((size * telling)[:-1]))
        what, moved = f"= {quote_label(spread.labels[k])}", np.abs(found - expected).sum() / 2
        yield _change("values", spread, what, expected[k], found[k], moved >= _MOVED)


def _other_numbers(spread: Numbers, ordered: Floats, base: float, bar: float) -> Iterator[Change]:
    """Compares the share below each cut, and then the share above each."""
    (starts, stops), rows = tie_ends(spread.cuts), len(ordered)
    expected = np.append(spread.below, 1 - np.array(spread.up_to))
    beyond = ordered.searchsorted(starts), rows - ordered.searchsorted(stops, "right")
    found = np.concatenate(beyond) / rows
    if not (telling := surprise(expected, base, found, rows) > bar).any():
        return
    # A tail that has tripled is as large a change as a shift of the whole.
    tripled = (found >= 3 * expected) & (found - expected >= _MOVED / 3)
    large = telling & (tripled | (found - expected >= _MOVED))
    k = int(np.argmax(np.where(telling, found - expected + large, -np.inf)))
    what = f"{'<>'[k // len(starts)]} {spread.cuts[k % len(starts)]:.6g}"
    median = spread.cuts[min(int(np.searchsorted(spread.up_to, 0.5)), len(starts) - 1)]
    was, now = f"{median:.4g}", f"{ordered[(rows - 1) // 2]:.4g}"
    what += f" (median {was}, now {now})" * (was != now)
    yield _change("values", spread, what, expected[k], found[k], large[k])


def _shares(spread: Labels) -> Floats:
    """Of each named label, and last of all the others."""
    return np.append(spread.shares, max(0.0, round(1 - sum(spread.shares), 4)))


def _cells(spread: Labels, definition: FeatureDefinition, values: Categories) -> np.ndarray:
    """Each row's position among the named labels; then come other labels, and then missing."""
    position, other = (
        {definition.key(x): i for i, x in enumerate(spread.labels)},
        len(spread.labels),
    )
    per_label = [position.get(definition.key(label), other) for label in values.labels]
    return values.lookup(np.array(per_label, np.intp), other + 1)


def _repaired(spread: Numbers | Labels, features: FeatureTable) -> Values:
    definition, values = features.definitions[spread.feature], features[spread.feature]
    rng = np.random.default_rng(features.definitions.schema.columns.index(definition.inputs[0]) + 1)
    if isinstance(spread, Labels):
        assert isinstance(values, Categories)
        return _relabelled(spread, definition, values, rng)
    return definition.to_input(_rescaled(spread, np.asarray(values), rng), features.table, rng)


def _relabelled(
    spread: Labels, definition: FeatureDefinition, values: Categories, rng: np.random.Generator
) -> Categories:
    """The surplus rows of each label go to the labels that fall short."""
    cells = _cells(spread, definition, values)
    expected = np.append(_shares(spread) * (1 - spread.missing), spread.missing)
    found = np.bincount(cells, minlength=len(expected)) / len(cells)
    moving = rng.random(len(cells)) * found[cells] > expected[cells]
    lack = np.maximum(expected - found, 1e-12)
    new = rng.choice(len(lack), len(cells), p=lack / lack.sum())
    new = np.where(new > len(spread.labels), -1, new + len(values.labels))
    labels = (
        *values.labels,
        *spread.labels,
        "\0" if definition.inputs[0].stored_as == "text" else "0",
    )
    return Categories(
        np.where(moving, new, values.codes).astype(np.int32), labels, values.stored_as
    )


def _rescaled(spread: Numbers, values: Floats, rng: np.random.Generator) -> Floats:
    """Each value becomes the training value of the same rank. Surplus gaps are filled at random."""
    if not spread.cuts:
        return np.full(len(values), np.nan)
    absent, (rank, luck) = np.isnan(values), rng.random((2, len(values)))
    order = np.flatnonzero(~absent)[np.lexsort((rank[~absent], values[~absent]))]
    rank[order] = (np.arange(len(order)) + 0.5) / max(len(order), 1)
    knots = np.column_stack([spread.below, spread.up_to]).ravel()
    mended = np.interp(rank, np.maximum.accumulate(knots), np.repeat(spread.cuts, 2))
    surplus = absent.mean() - spread.missing
    blank = np.where(absent, luck * absent.mean() >= surplus, luck * (~absent).mean() < -surplus)
    return np.where(blank, np.nan, mended)
