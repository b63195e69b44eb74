"""The model file: versioned JSON, checked on the way in."""

import math
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import msgspec

from rareboost.errors import RareBoostError
from rareboost.features.feature import features_of, is_categorical
from rareboost.model.decisions import Bands, ExpectedValue, overriding
from rareboost.model.network import Network, OneOf, Scaled
from rareboost.model.rules import Among, Condition, Range, RuleSet, on_grid
from rareboost.runtime.atomic import replacing
from rareboost.table.schema import Schema

if TYPE_CHECKING:
    from rareboost.trained_model import Model

FORMAT = "rareboost"
VERSION = 1
MAX_BYTES = 64 << 20
_MAX_MARGIN = 2.0**22  # below this, sums of votes on the grid are exact in a double
_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeError)


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw = msgspec.Raw(b"null")


def write(model: "Model", path: str | os.PathLike[str]) -> None:
    content = msgspec.json.encode({"format": FORMAT, "version": VERSION, "model": model})
    if len(content) > MAX_BYTES:
        raise RareBoostError(
            f"The model is over {MAX_BYTES >> 20} MB, which could not be loaded. Fit fewer rounds."
        )
    with replacing(path) as draft:
        draft.write_bytes(content + b"\n")


def read(path: str | os.PathLike[str], kind: type["Model"]) -> "Model":
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 2)
    except OSError as error:
        raise RareBoostError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        model = msgspec.json.decode(_unwrap(content, path), type=kind)
    except _UNREADABLE as error:
        raise _damaged(path, error) from None
    if fault := next(_faults(model), None):
        raise _damaged(path, fault)
    for zone in filter(None, {column.time_zone for column in model.schema.columns} - {"UTC"}):
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise RareBoostError(
                f"{path} uses the time zone {zone!r}, which is unknown here. "
                "Run: pip install --upgrade tzdata"
            ) from None
    return model


def _unwrap(content: bytes, path: object) -> msgspec.Raw:
    """The model inside a file of this format, and of a version that can be read."""
    foreign = f"{path} is not a rareboost model. Give a file that `rareboost fit` or save() wrote."
    if len(content) > MAX_BYTES + 1:
        raise RareBoostError(f"{foreign} It is over the limit of {MAX_BYTES >> 20} MB.")
    try:
        file = msgspec.json.decode(content.removeprefix(BOM_UTF8), type=_File)
    except _UNREADABLE as error:
        ours = f'"{FORMAT}"'.encode() in content[:100]
        raise (_damaged(path, error) if ours else RareBoostError(foreign)) from None
    if file.format != FORMAT or file.version < 1:
        raise RareBoostError(foreign)
    if file.version > VERSION:
        raise RareBoostError(
            f"{path} has format version {file.version}, which is newer than this rareboost reads "
            f"({VERSION}). Upgrade rareboost."
        )
    return file.model


def _damaged(path: object, fault: object) -> RareBoostError:
    return RareBoostError(
        f"{path} is a damaged or truncated model ({fault}). Copy it again, or fit it again."
    )


def _faults(model: "Model") -> Iterator[str]:
    """What the types cannot say, and the kernels rely on."""
    schema = model.schema
    if len(schema.by_name) < len(schema.columns):
        yield "a column is listed twice"
    if not (model.target.rare and model.target.common):
        yield "the target lacks a label"
    if model.calibration.slope <= 0:
        yield "the calibration's slope is not positive"
    for curve in (model.training.curve, model.training.own_curve):
        lengths = {len(curve.thresholds), len(curve.tp), len(curve.fp), len(curve.margins) + 1}
        rising = all(a <= b for counts in (curve.tp, curve.fp) for a, b in pairwise(counts))
        if len(lengths) > 1 or not 0 < len(curve.margins) <= 10_000 or not rising:
            yield "the stored counts do not form a curve"
        elif curve.tp[0] or curve.fp[0] or curve.n_rare < 1 or curve.tp[-1] <= 0:
            yield "the stored counts hold no rare row"
    scorer, decision = model.scorer, model.decision
    if unknown := {*scorer.features, *overriding(decision).features} - set(features_of(schema)):
        yield f"the column {min(f.column for f in unknown)!r} does not match the schema"
    if isinstance(decision, Bands):
        margins = [band.margin for band in decision.bands]
        if not margins or margins != sorted(margins, reverse=True):
            yield "the bands are not in order"
    if isinstance(decision, ExpectedValue):
        column = decision.column
        if schema.by_name.get(column.name) != column or column.kind != "numeric":
            yield "the value column does not match the schema"
    yield from _rule_faults(overriding(decision), schema)
    if isinstance(scorer, RuleSet):
        yield from _rule_faults(scorer, schema)
    else:
        yield from _network_faults(scorer, schema)


def _network_faults(network: Network, schema: Schema) -> Iterator[str]:
    if not network.units or any(len(u.weights) != len(network.inputs) for u in network.units):
        yield "the network's weights do not match its inputs"
    sizes = [abs(w) for unit in network.units for w in (unit.bias, unit.vote, *unit.weights)]
    if not sum(sizes) + abs(network.intercept) < 1e100:
        yield "a weight is too large"
    for item in network.inputs:
        categorical = is_categorical(item.feature, schema)
        if isinstance(item, Scaled):
            if categorical or not (0 < item.high - item.low < math.inf and 0 <= item.fill <= 1):
                yield f"the scaling of {item.feature.column!r} is impossible"
        elif isinstance(item, OneOf) and not categorical:
            yield f"{item.feature.column!r} has no labels"


def _rule_faults(scorer: RuleSet, schema: Schema) -> Iterator[str]:
    votes = [scorer.intercept, *(s.default for s in scorer.stages), *(r.vote for r in scorer.rules)]
    if not sum(map(abs, votes)) < _MAX_MARGIN or any(vote != on_grid(vote) for vote in votes):
        yield "a vote is too large, or not a multiple of 2^-30"
    if len({rule.id for rule in scorer.rules}) < len(scorer.rules):
        yield "two rules have one ID"
    for rule in scorer.rules:
        if not (rule.conditions and all(_is_sound(c, schema) for c in rule.conditions)):
            yield f"rule {rule.id} has an impossible condition, or none"


def _is_sound(condition: Condition, schema: Schema) -> bool:
    categorical = is_categorical(condition.feature, schema)
    if isinstance(condition, Range):
        ends = [end for end in (condition.low, condition.high) if end is not None]
        return not categorical and bool(ends) and all(a < b for a, b in pairwise(ends))
    return not isinstance(condition, Among) or (categorical and bool(condition.labels))
