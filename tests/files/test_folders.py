import datetime as dt
import json
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rareboost as rb
from rareboost.files.raw_table import ReadOptions
from rareboost.files.read import open_table
from rareboost.partitions.files import partition_file
from rareboost.partitions.parts import on_threads
from rareboost.table.schema import Column, Schema

pytestmark = pytest.mark.filterwarnings("error::rareboost.errors.RareBoostWarning")


def put(folder, files):
    """A number becomes a Parquet file of one row with that value of v, and text a text file."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            cells = content if isinstance(content, dict) else {"v": [content]}
            pl.DataFrame(cells).write_parquet(path)


def parts(path, **options):
    return partition_file(open_table(path, ReadOptions(**options)), 1 << 20, partial(on_threads, 1))


def columns(path):
    """Whole, in batches and in partitions, which must agree."""
    whole = rb.read_table(path)
    for other in (pl.concat(open_table(path, ReadOptions()).batches()), parts(path).collect()):
        assert (other.schema, other.rows()) == (whole.schema, whole.rows())
    return whole.to_dict(as_series=False)


def commit(folder, version, *actions):
    put(folder, {f"_delta_log/{version:020}.json": "\n".join(map(json.dumps, actions))})


def add(path, **rest):
    return {"add": {"path": path, **rest}}


def schema(**types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"metaData": {"schemaString": json.dumps({"fields": fields})}}


@pytest.mark.parametrize("pattern", ["", "*", "**/*", "**"])
def test_parquet_is_known_by_content_and_unfinished_files_are_skipped(tmp_path, pattern):
    put(tmp_path, {"a.parquet": 1, "b.parquet.snappy": 2, "c.parquet/000000_0": 3, "d.gz": 4})
    put(tmp_path, {"_temporary/0/x.parquet": 9, "c.parquet/_temporary/x.parquet": 9, ".x/y": 9})
    put(tmp_path, {"e.parquet._COPYING_": 9, "_SUCCESS": "", "README.md": "About", "done": ""})
    assert columns(tmp_path / pattern) == {"v": [1, 2, 3, 4]}


def test_a_linked_folder_is_read_once(tmp_path):
    put(tmp_path, {"table/jan/a.parquet": 1, "elsewhere/b.parquet": 2})
    (tmp_path / "table/latest").symlink_to(tmp_path / "table/jan")
    (tmp_path / "table/more").symlink_to(tmp_path / "elsewhere")
    assert columns(tmp_path / "table") == {"v": [1, 2]}


def test_a_file_that_is_not_parquet_is_never_skipped_silently(tmp_path):
    put(tmp_path, {"a.parquet": 1, "b.csv": "v\n2\n"})
    with pytest.warns(rb.RareBoostWarning, match=r"1 file skipped.*b\.csv"):
        assert rb.read_table(tmp_path)["v"].to_list() == [1]
    assert rb.read_table(tmp_path / "*.csv")["v"].to_list() == [2]
    put(tmp_path, {"b.csv": "", "c.parquet": ""})
    with pytest.raises(rb.RareBoostError, match=r"c\.parquet cannot be read"):
        rb.read_table(tmp_path)


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["007", "120"], ["007", "120"]),
        (["-1", "12"], [-1, 12]),
        (["1.5", "2"], [1.5, 2]),
        (["7", "__HIVE_DEFAULT_PARTITION__"], [7, None]),
        (["1", "NA"], ["1", "NA"]),
        (["New%20York", "a%2Fb"], ["New York", "a/b"]),
        (["false", "true"], [False, True]),
        (["2024-01-31"], [dt.date(2024, 1, 31)]),
        (["2024-01-31 05%3A00%3A00"], [dt.datetime(2024, 1, 31, 5)]),
    ],
)
def test_partition_values_lose_nothing(tmp_path, folders, values):
    put(tmp_path / "run=1", {f"_key={folder}/a.parquet": 0 for folder in folders})
    expected = {"v": [0] * len(values), "_key": values}
    assert columns(tmp_path / "run=1") == columns(tmp_path / "run=1/_key=*/*") == expected


def test_a_partition_column_can_be_read_alone(tmp_path):
    put(tmp_path, {"k=a/x.parquet": {"v": [1, 2]}, "k=b/x.parquet": 3})
    assert parts(tmp_path).collect(["k"])["k"].to_list() == ["a", "a", "b"]


def test_files_may_differ_in_the_order_and_width_of_columns_but_no_more(tmp_path):
    put(tmp_path, {"a.parquet": {"v": [1], "w": [None]}, "b.parquet": {"w": ["x"], "v": [2.5]}})
    assert columns(tmp_path) == {"v": [1, 2.5], "w": [None, "x"]}
    put(tmp_path, {"c.parquet": {"v": ["3"], "w": ["x"]}})
    with pytest.raises(rb.RareBoostError, match=r"'v' holds text in .*c\.parquet"):
        rb.read_table(tmp_path)
    put(tmp_path, {"k=1/c.parquet": {"v": [3], "w": ["x"]}})
    with pytest.raises(rb.RareBoostError, match="differ in the column 'k'"):
        rb.read_table(tmp_path)


@pytest.mark.parametrize("arrow_schema", [False, True])
def test_int96_is_utc_except_to_a_model_trained_without_a_zone(tmp_path, arrow_schema):
    time, long = dt.datetime(2024, 1, 31, 5), "t" * 200
    table = pa.table({"t": [time], long: pa.array([time], pa.timestamp("ms")), "n": [1]})
    path = tmp_path / "a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=arrow_schema)
    instants = [time.replace(tzinfo=dt.UTC)]
    assert columns(path) == columns(tmp_path) == {"t": instants, long: instants, "n": [1]}
    assert rb.read_table(path, schema=Schema((Column("t", "date"),)))["t"].to_list() == [time]
    pq.write_table(table, path, store_schema=False)
    assert columns(path)["t"] == [time]


@pytest.fixture
def delta(tmp_path):
    """Of its four files, one was removed and one was never committed."""
    put(tmp_path, {"k=1/a b.parquet": 1, "k=1/b.parquet": 9, "k=1/c.parquet": 9})
    put(tmp_path, {"xy/d.parquet": {"v": [2], "new": ["x"]}})
    one, two = {"partitionValues": {"k": "1"}}, {"partitionValues": {"k": "2"}}
    first = add("k=1/a%20b.parquet", **one)
    commit(tmp_path, 0, schema(k="string", v="long"), first, add("k=1/b.parquet", **one))
    commit(tmp_path, 1, {"remove": {"path": "k=1/b.parquet"}}, first, {"remove": first["add"]})
    commit(tmp_path, 2, schema(k="string", v="long", new="string"), add("xy/d.parquet", **two))
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "**/*.parquet"])
def test_only_the_live_files_of_a_delta_table_are_read(delta, pattern):
    assert columns(delta / pattern) == {"k": ["1", "2"], "v": [1, 2], "new": [None, "x"]}
    assert columns(delta / "k=1" / pattern)["v"] == [1]


@pytest.mark.parametrize("form", ["classic", "parts", "sidecar"])
def test_a_delta_log_may_start_at_a_checkpoint(tmp_path, form):
    put(tmp_path, {f"{v}.parquet": v for v in range(1, 5)})
    (log := tmp_path / "_delta_log" / "_sidecars").mkdir(parents=True)
    kind = pa.struct({"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())})

    def checkpoint(name, *live):
        adds = [{"path": f"{v}.parquet", "partitionValues": [("k", "7")]} for v in live]
        pq.write_table(pa.table({"add": pa.array([None, *adds], kind)}), log.parent / name)

    if form == "classic":
        checkpoint(f"{5:020}.checkpoint.parquet", 1, 2)
    elif form == "parts":
        checkpoint(f"{5:020}.checkpoint.{1:010}.{2:010}.parquet", 1)
        checkpoint(f"{5:020}.checkpoint.{2:010}.{2:010}.parquet", 2)
    else:
        checkpoint("_sidecars/s.parquet", 1, 2)
        listed = json.dumps({"sidecar": {"path": "s.parquet"}})
        put(log.parent, {f"{5:020}.checkpoint.{'a' * 36}.json": listed})
    checkpoint(f"{6:020}.checkpoint.{1:010}.{2:010}.parquet", 4)  # unfinished
    added = add("3.parquet", partitionValues={"k": None})
    commit(tmp_path, 6, {"remove": {"path": "1.parquet"}}, added)
    assert columns(tmp_path) == {"v": [2, 3], "k": [7, None]}


@pytest.mark.parametrize(
    ("version", "action", "message"),
    [
        (3, add("xy/d.parquet", deletionVector={"cardinality": 1}), "deletion vectors.*Export"),
        (3, {"metaData": {"configuration": {"delta.columnMapping.mode": "id"}}}, "column mapping"),
        (3, {"protocol": {"readerFeatures": ["catalogManaged"]}}, "feature 'catalogManaged'"),
        (3, add("s3://bucket/e.parquet"), "files outside its folder"),
        (3, add("../e.parquet"), "files outside its folder"),
        (3, add("e.parquet"), r"lacks .*e\.parquet"),
        (3, {"add": {"size": 1}}, "log .* is damaged"),
        (4, {}, "version 3 is missing"),
    ],
)
def test_a_delta_table_that_would_be_misread_is_refused(delta, version, action, message):
    commit(delta, version, action)
    with pytest.raises(rb.RareBoostError, match=message):
        rb.read_table(delta)


@pytest.mark.parametrize("pattern", ["", "data", "data/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_tables_that_keep_dead_rows_are_refused(tmp_path, marker, kind, pattern):
    put(tmp_path, {"data/a.parquet": 1, marker: "{}"})
    with pytest.raises(rb.RareBoostError, match=f"{kind} table.*Export"):
        rb.read_table(tmp_path / pattern)


def test_every_reading_option_and_source_is_in_the_checkpoint_key(tmp_path, workbook):
    put(tmp_path, {"t.csv": "a,b\nc,d\ne,f\n", "t.names": "y, n.\nx: p, q.\n", "t.data": "p,y\n"})
    options = [{}, {"header": False}, {"encoding": "cp1250"}, {"skip_rows": 1}, {"decimal": ","}]
    keys = [parts(tmp_path / "t.csv", **each).identity for each in options]
    (tmp_path / "t.xlsx").write_bytes(workbook(one={"A1": "a", "A2": 1}, two={"A1": "a", "A2": 2}))
    keys += [parts(tmp_path / "t.xlsx", sheet=sheet).identity for sheet in ("one", "two")]
    keys.append(parts(tmp_path / "t.data").identity)
    put(tmp_path, {"t.names": "y, n.\nx: ignore.\n\n"})
    keys.append(parts(tmp_path / "t.data").identity)
    assert len(set(keys) - {None}) == 9
    assert parts(tmp_path / "t.csv").identity == keys[0]
