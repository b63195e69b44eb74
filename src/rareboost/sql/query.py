"""A model as one SELECT."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rareboost.errors import RareBoostError, check_count, listing
from rareboost.features.feature import Feature
from rareboost.model.decisions import Bands, ExpectedValue
from rareboost.model.network import Network
from rareboost.model.reasons import override_text
from rareboost.model.text.printing import LONG
from rareboost.sql import scores
from rareboost.sql.conditions import Reader
from rareboost.sql.dialects import dialect_named
from rareboost.sql.layout import Select, case

if TYPE_CHECKING:
    from rareboost.trained_model import Model


def added_columns(model: "Model", reasons: int, prefix: str) -> list[str]:
    check_count("reasons", reasons, 0)
    if not re.fullmatch(r"([a-z_][a-z0-9_]{0,30})?", prefix):
        raise RareBoostError(
            f"The prefix {prefix!r} is not a plain name. Use a to z, digits and _, as in risk_."
        )
    names = ["margin", "probability", "alert"]
    names += ["band"] if isinstance(model.decision, Bands) else []
    names += ["expected_loss"] if isinstance(model.decision, ExpectedValue) else []
    return [prefix + name for name in (*names, *(f"reason_{i + 1}" for i in range(reasons)))]


def check_free(added: list[str], columns: Iterable[str | None]) -> None:
    if taken := [name for name in columns if name and name.lower() in added]:
        raise RareBoostError(
            f"The table has its own column {listing(taken)}, which the query would add again. "
            "Give the new columns a prefix, as in --prefix risk_ or prefix='risk_'."
        )


def to_sql(model: "Model", table: str, dialect: str, reasons: int, prefix: str) -> str:
    names, known = added_columns(model, reasons, prefix), [*model.schema.by_name]
    known += [model.target.name] if model.target.name else []
    check_free(names, known)
    select = Select(dialect_named(dialect), table, [*known, *names])
    reader, scorer = Reader(model, select), model.scorer
    if isinstance(scorer, Network):
        layers = scores.Layers(scorer, reader)
        total, found = layers.margin(), layers.reasons(reasons) if reasons else None
    else:
        total = scores.rule_margin(scorer, reader)
        found = scores.rule_reasons(scorer, reader) if reasons else None
    added = _decision(model, reader, select.shared(names[0], total))
    added += _reasons(model, reader, found, reasons) if found else []
    costly = isinstance(scorer, Network) or len(scorer.rules) > LONG
    return select.text(dict(zip(names, added, strict=True)), total, costly)


def _decision(model: "Model", reader: Reader, margin: str) -> list[str]:
    """Margin, probability and alert, and then the band or the expected loss."""
    d, decision, calibration = reader.dialect, model.decision, model.calibration
    log_odds = f"{d.literal(calibration.slope)} * {margin} + {d.literal(calibration.offset)}"
    reach = calibration.slope * scores.reach(model.scorer) + abs(calibration.offset)
    probability, more = f"1 / {scores.denominator(d, log_odds, reach)}", []
    overrides = [
        (f"/* #{o.id} */ {reader.all_of(o.conditions)}", o.alert) for o in decision.overrides
    ]
    if isinstance(decision, ExpectedValue):
        value = reader.value(Feature(decision.column.name))
        more = [f"{probability} * COALESCE({value}, {d.literal(decision.typical)})"]
        above = f"{more[0]} > {d.literal(decision.bar)}"
    else:
        above = f"{margin} > {d.literal(decision.margin)}"
    if isinstance(decision, Bands):
        ends = (d.string(decision.otherwise), d.string(decision.bands[0].name))
        branches = [(test, ends[alert]) for test, alert in overrides]
        branches += [
            (f"{margin} > {d.literal(b.margin)}", d.string(b.name)) for b in decision.bands
        ]
        more = [case(branches, ends[False])]
    if overrides or not d.comparisons_are_values:
        forced = [(test, d.truths[alert]) for test, alert in overrides]
        above = case([*forced, (above, d.truths[True])], d.truths[False])
    return [margin, probability, above, *more]


def _reasons(model: "Model", reader: Reader, found: scores.Reasons, top: int) -> list[str]:
    d, (codes, texts), overrides = reader.dialect, found, model.decision.overrides
    if overrides:
        first = [
            (reader.all_of(o.conditions), scores.code(len(texts) + i))
            for i, o in enumerate(overrides)
        ]
        codes = scores.joined(d, [case(first, "''"), codes])
        texts = [*texts, *map(override_text, overrides)]
    if not texts:
        return [f"NULLIF({d.string('')}, {d.string('')})"] * top  # a NULL that has a type
    codes = reader.select.step("codes", codes)
    branches = [(scores.code(place), d.string(text)) for place, text in enumerate(texts)]
    return [
        case(branches, None, reader.select.step(f"code {n + 1}", scores.nth_code(d, codes, n)))
        for n in range(top)
    ]
