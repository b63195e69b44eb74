"""What `drift` returns, and how it prints. `--json` prints exactly these fields."""

import textwrap
from typing import Literal

from rareboost.evaluation.results import Result
from rareboost.runtime.text import aligned, counted, printable

Kind = Literal["alerts", "scores", "precision", "recall", "missing", "unseen", "values", "rule"]
_SHOWN = 15


class Change(Result, frozen=True):
    """A share that differs by more than chance. `effect` is the alerts that it adds or takes."""

    kind: Kind
    what: str
    expected: float
    found: float
    material: bool
    effect: float | None = None
    column: str | None = None
    rule: int | None = None


class RuleRate(Result, frozen=True):
    """`expected` figures are from the training rows, so that of precision is optimistic."""

    id: int
    fires: float
    expected_fires: float
    precision: float | None
    expected_precision: float


class Period(Result, frozen=True):
    name: str
    rows: int
    alert_share: float
    mean_probability: float
    precision: float | None  # None without labelled alerts
    changes: tuple[Change, ...]
    rules: tuple[RuleRate, ...]
    material: bool


class Drift(Result, frozen=True):
    """New rows against a model's profile. `material` covers all the rows and each period."""

    material: bool
    rows: int
    alert_share: float
    expected_alert_share: tuple[float, float]
    mean_probability: float
    expected_mean_probability: tuple[float, float]
    precision: float | None
    expected_precision: float
    changes: tuple[Change, ...]  # material ones first; columns, the causes, next; then by effect
    rules: tuple[RuleRate, ...]
    periods: tuple[Period, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return drift_text(self)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}" if share < 0.1 else f"{share:.1%}"


def _rate(precision: float | None) -> str:
    return "-" if precision is None else f"{precision:.1%}"  # a profile keeps no more digits


def _range(ends: tuple[float, float]) -> str:
    return " to ".join(dict.fromkeys(map(_share, ends)))


def drift_text(drift: Drift) -> str:
    verdict = "Material change" if drift.material else "No material change"
    expected = _range(drift.expected_mean_probability)
    overall = [
        ("", "Expected", "Found"),
        ("Rows flagged", _range(drift.expected_alert_share), _share(drift.alert_share)),
        ("Mean probability", expected, _share(drift.mean_probability)),
    ]
    if drift.precision is not None:
        overall.append(("Precision", _rate(drift.expected_precision), _rate(drift.precision)))
    where = counted(drift.rows, "row")
    if drift.material and not any(change.material for change in drift.changes):
        where = f"{counted(sum(p.material for p in drift.periods), 'period')} of these {where}"
    parts = [
        f"{verdict} in {where}.",
        aligned(overall, "<>>"),
        _changes(drift.changes),
        _rules(drift.rules),
        _periods(drift.periods),
        "\n".join(textwrap.fill(printable(note), 100) for note in drift.notes),
    ]
    return "\n\n".join(part for part in parts if part)


def _changes(changes: tuple[Change, ...]) -> str:
    if not changes:
        return ""
    rows = [("", "Beyond chance (! is material)", "Expected", "Found", "Alerts")]
    for c in changes[:_SHOWN]:
        effect = "" if c.effect is None else f"{round(c.effect):+,}" if round(c.effect) else "0"
        rows.append(("!" * c.material, _cut(c.what), _share(c.expected), _share(c.found), effect))
    more = f"\nAnd {len(changes) - _SHOWN:,} more; --json lists all." * (len(changes) > _SHOWN)
    return aligned(rows, "<<>>>") + more


def _cut(text: str, width: int = 68) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _rules(rules: tuple[RuleRate, ...]) -> str:
    if not rules:
        return ""
    shown, more = rules, ""
    if len(rules) > 2 * _SHOWN:
        shown = rules[:10]
        more = f"\nThe first 10 rules of {len(rules):,}; --json lists all."
    rows = [("Rule", "Fired in training", "Fires", "Precision in training", "Precision")]
    for r in shown:
        fires = _share(r.expected_fires), _share(r.fires)
        rows.append((f"#{r.id}", *fires, _rate(r.expected_precision), _rate(r.precision)))
    width = 5 if any(r.precision is not None for r in rules) else 3
    return aligned([row[:width] for row in rows], ">" * width) + more


def _periods(periods: tuple[Period, ...]) -> str:
    if not periods:
        return ""
    rows = [["", "Period", "Rows", "Flagged", "Mean probability", "Precision", "Largest change"]]
    for p in periods:
        shares = _share(p.alert_share), _share(p.mean_probability), _rate(p.precision)
        what = _cut(p.changes[0].what, 44) if p.material else ""
        rows.append(["!" * p.material, p.name, f"{p.rows:,}", *shares, what])
    if all(p.precision is None for p in periods):
        return aligned([row[:5] + row[6:] for row in rows], "<<>>><")
    return aligned(rows, "<<>>>><")
