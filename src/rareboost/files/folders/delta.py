"""Replay a Delta table's log, to learn which of its Parquet files are live."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from rareboost.errors import RareBoostError, listing
from rareboost.files.limits import first_line

LOG = "_delta_log"
_COMMIT = re.compile(r"([0-9]{20})\.json")
# A checkpoint is one file, perhaps with a UUID in its name, or is in numbered parts.
_CHECKPOINT = re.compile(
    r"([0-9]{20})\.checkpoint(?:\.[0-9]{10}\.([0-9]{10})|\.([-\w]{36}))?\.(?:parquet|json)"
)
# Deletion vectors and column mapping are refused only where they are in use.
_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
}
_ACTIONS = ("protocol", "metaData", "add", "sidecar")  # a checkpoint's removals change nothing
_EXPORT = "Export its current rows as plain Parquet."
_Action = Mapping[str, Any]


class Snapshot(NamedTuple):
    folder: Path
    files: Mapping[Path, Mapping[str, str | None]]  # the live ones, with their partition values
    columns: Mapping[str, object]  # with their types

    def require_files(self, under: Path) -> None:
        if absent := [str(p) for p in self.files if p.is_relative_to(under) and not p.is_file()]:
            raise RareBoostError(
                f"The Delta table {self.folder} lacks {listing(absent, 3)}, which its log lists. "
                "Copy the whole table again."
            )


def read_snapshot(folder: Path) -> Snapshot:
    """The table's latest version."""
    try:
        return _replay(folder)
    except RareBoostError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise RareBoostError(
            f"The log of the Delta table {folder} is damaged ({first_line(error)}). Copy the "
            "whole table again."
        ) from None


def _replay(folder: Path) -> Snapshot:
    live: dict[str, _Action] = {}
    latest: dict[str, _Action] = {"protocol": {}, "metaData": {}}
    for files in _versions(folder / LOG):
        actions = [action for file in files for action in _actions(file)]
        # One commit may remove a file and add it again, in either order.
        for removed in filter(None, (action.get("remove") for action in actions)):
            live.pop(unquote(removed["path"]), None)
        live |= {unquote(a["add"]["path"]): a["add"] for a in actions if a.get("add")}
        latest |= {key: action[key] for action in actions for key in latest if action.get(key)}
    if unreadable := _unreadable(folder, live, latest["protocol"], latest["metaData"]):
        raise RareBoostError(f"{folder} is a Delta table with {unreadable}. {_EXPORT}")
    fields = json.loads(latest["metaData"].get("schemaString") or "{}").get("fields", ())
    values = {_path(folder, p): _as_dict(add.get("partitionValues")) for p, add in live.items()}
    return Snapshot(folder, values, {field["name"]: field["type"] for field in fields})


def _versions(log: Path) -> list[list[Path]]:
    """The files of the last whole checkpoint, and then each later commit."""
    commits: dict[int, Path] = {}
    checkpoints: dict[tuple[int, int, str], list[Path]] = defaultdict(list)
    for path in sorted(log.iterdir()):
        if match := _COMMIT.fullmatch(path.name):
            commits[int(match[1])] = path
        elif match := _CHECKPOINT.fullmatch(path.name):
            checkpoints[int(match[1]), int(match[2] or 1), match[3] or ""].append(path)
    whole = {version: files for (version, n, _), files in checkpoints.items() if len(files) == n}
    start = max(whole, default=-1)
    versions = [whole[start]] if whole else []
    for version in range(start + 1, max(0, start, *commits) + 1):
        if version not in commits:
            raise ValueError(f"version {version} is missing")
        versions.append([commits[version]])
    return versions


def _actions(file: Path) -> Iterator[_Action]:
    if file.suffix == ".json":
        actions = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
    else:
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        actions = (
            scan.select(n for n in scan.collect_schema() if n in _ACTIONS).collect().to_dicts()
        )
    for action in actions:
        yield action
        if sidecar := action.get("sidecar"):
            yield from _actions(file.parent / "_sidecars" / Path(unquote(sidecar["path"])).name)


def _as_dict(mapping: Any) -> dict[str, Any]:
    """Polars may give a checkpoint's map as a list of keys and values."""
    if isinstance(mapping, list):
        return {entry["key"]: entry["value"] for entry in mapping}
    return dict(mapping or {})


def _path(folder: Path, listed: str) -> Path:
    """The log may give a path from the table's folder, or a whole URI."""
    path = folder / re.sub("^file:/+", "/", listed)
    return path.parent.resolve() / path.name


def _unreadable(
    folder: Path, live: Mapping[str, _Action], protocol: _Action, metadata: _Action
) -> str | None:
    """What makes the live files differ from the table's rows, if anything does."""
    if any(add.get("deletionVector") for add in live.values()):
        return "deletion vectors, so its files hold deleted rows"
    if _as_dict(metadata.get("configuration")).get("delta.columnMapping.mode", "none") != "none":
        return "column mapping, so its files name their columns otherwise"
    if unknown := sorted(set(protocol.get("readerFeatures") or ()) - _KNOWN_FEATURES):
        return f"the feature {listing(unknown)}, which rareboost cannot read"
    if protocol.get("minReaderVersion", 1) > 3:
        return "a protocol that is too new for rareboost"
    for path in live:
        if re.match(r"(?!file:)\w+:/", path) or not _path(folder, path).is_relative_to(folder):
            return f"files outside its folder, such as {path!r}"
    return None
