"""The package gives the fixtures' rows through NumPy, pyarrow, Polars and DuckDB."""

import json
import shutil

import ckptscope
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from answers import FIXTURES, exact, expected, expected_tables, label, printed

HASH_TABLES = FIXTURES / "deeprec-hash-table"


def through_numpy(table):
    arrays = table.to_numpy()
    stored = pa.table(table).to_pylist()
    # NumPy has no null among floats, so there a missing row must be NaN.
    for name, array in arrays.items():
        for row, record in zip(array, stored, strict=True):
            assert record[name] is not None or np.all(np.ma.getmaskarray(row)) or np.isnan(row).all()
    return [
        {name: record[name] if record[name] is None else arrays[name][row] for name in arrays}
        for row, record in enumerate(stored)
    ]


def through_duckdb(table):
    relation = duckdb.sql('select * from "table"')
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


@pytest.mark.parametrize(
    "read",
    [
        through_numpy,
        through_duckdb,
        lambda table: pa.table(table).to_pylist(),
        lambda table: pl.DataFrame(table).to_dicts(),
    ],
    ids=["numpy", "duckdb", "pyarrow", "polars"],
)
@pytest.mark.parametrize(("path", "name", "rows"), expected_tables())
def test_all_rows(path, name, rows, read):
    table = ckptscope.open(path).tables[name]
    records = read(table)
    assert len(records) == len(table) == table.about.rows
    assert {label(record["id"]) for record in records} == rows.keys()
    columns = [column for column in table.about.columns if column.role in ("values", "slot")]
    for key, row in rows.items():
        copies = [record for record in records if label(record["id"]) == key]
        found = [[exact(copy[column.name], column.dtype) for column in columns] for copy in copies]
        assert [exact(row.get(column.name), column.dtype) for column in columns] in found


@pytest.mark.parametrize(("path", "name", "rows"), expected_tables())
def test_lookups(path, name, rows):
    table = ckptscope.open(path)[name]
    keys = sorted(rows, reverse=True)
    is_text = table.about.key_dtype == "string"
    got = table.get([*keys, "no such key"] if is_text else np.array([*map(int, keys), 1234567]))
    assert got.found.tolist() == [True] * len(keys) + [False]
    assert [label(id) for id in got.ids[:-1]] == keys
    dtype = table.about.columns[0].dtype
    assert [exact(row, dtype) for row in got["values"][:-1]] == [exact(rows[key]["values"], dtype) for key in keys]
    absent = got["values"][-1:]
    assert absent[0] is None if dtype == "string" else np.ma.getmaskarray(absent).all() or np.isnan(absent).all()
    assert pa.table(got)["values"].is_null().to_pylist() == (~got.found).tolist()
    assert got.to_pandas()["status"].iloc[-1] == "absent"


def test_ids_in_every_form():
    users = ckptscope.open(HASH_TABLES / "basic")["user_id"]
    id = next(id for id in users["id"].tolist() if id < 0)
    unsigned = id + 2**64
    forms = [id, [unsigned], np.array([unsigned], np.uint64), (str(id),), np.int64(id), pa.array([id]), pl.Series([id])]
    for form in [*forms, iter([id]), np.array([id, 5])[::2]]:
        assert users.get(form).ids.tolist() == [id]
    assert users.get([unsigned, -5, id]).found.tolist() == [True, False, True]
    assert users.get([])["values"].shape == (0, 8)
    for wrong in [
        [float(id)],
        np.array([1.0]),
        [True],
        [None],
        [2**64],
        ["1,2"],
        np.ones((2, 2), int),
        pa.array([id, None]),
    ]:
        with pytest.raises(ckptscope.BadRequestError):
            users.get(wrong)


@pytest.mark.parametrize("case", ["all-dtypes", "sliced"])
def test_tensors(case):
    checkpoint = ckptscope.open(FIXTURES / "tensorflow" / case)
    for name, right in expected(f"tensorflow/{case}")["tensors"].items():
        tensor = checkpoint.tensors[name]
        whole = np.asarray(tensor)
        assert (whole.shape, tensor.shape, tensor.dtype) == (tuple(right["shape"]), whole.shape, whole.dtype)
        if right["dtype"] == "string":
            assert all(isinstance(element, bytes) for element in whole) and len(whole) == len(right["values"])
        elif "complex" in right["dtype"]:
            assert exact(whole.view(whole.real.dtype), "float64") == exact(right["values"], "float64")
        else:
            assert exact(whole, right["dtype"]) == exact(right["values"], right["dtype"])
        if whole.ndim and right["dtype"] != "string":
            assert pa.table(tensor).num_rows == len(whole)


def test_slices():
    grid = ckptscope.open(FIXTURES / "tensorflow" / "sliced")["grid"]
    whole = np.float32(expected("tensorflow/sliced")["tensors"]["grid"]["values"]).reshape(6, 8)
    for index in np.s_[2:8, -1, (1, 2), (..., 3), ::-2, 4:2, (), np.int64(2), np.s_[5:0:-3, 1::3]]:
        np.testing.assert_array_equal(grid[index], whole[index], strict=True)
    with pytest.raises(IndexError, match="outside an axis of length 6"):
        grid[6]
    with pytest.raises(TypeError, match="get"):
        grid[[1, 2]]
    assert grid.get([5, 6]).status.tolist() == ["found", "out-of-range"]


def test_sparse():
    right = expected("tensorflow/sparse-tensors")["sparse"]
    got = ckptscope.open(FIXTURES / "tensorflow" / "sparse-tensors").sparse(right["names"][0])
    assert [got.indices.tolist(), got["values"].tolist(), list(got.shape)] == [
        right[name] for name in ("indices", "values", "dense_shape")
    ]


def test_raw_values():
    checkpoint = ckptscope.open(FIXTURES / "vocabularies" / "keras2-lookups")
    for matrix in expected("vocabularies/keras2-lookups")["matrices"]:
        known = {value: right for value, right in matrix["values"].items() if right["known"]}
        tensor = checkpoint[matrix["name"]]
        vectors = [right["vector"] for right in known.values()]
        np.testing.assert_allclose(tensor.get(known)["values"], vectors, atol=1e-4)
        np.testing.assert_allclose(
            tensor.by_row().get(right["row"] for right in known.values())["values"], vectors, atol=1e-4
        )


def test_filtered_ids():
    right = expected("embedding-variable/filter_evict")["filtered"]
    table = ckptscope.open(FIXTURES / "embedding-variable" / "filter_evict")["emb"]
    rows = table.get(right["ids"])
    assert set(rows.status) == {"filtered"} and np.isnan(rows["values"]).all()
    assert sorted(table.rows(filtered=True)["id"]) == sorted(map(int, right["ids"]))


def test_conditions_columns_and_parts(large):
    table = ckptscope.open(large)["emb"]
    ids, norms = table["id"], np.linalg.norm(table["values"].astype(float), axis=1)
    limit = float(np.median(norms).round(3))
    large_ones = pa.table(table.rows(f"norm > {limit}", columns="Adam"))
    assert large_ones.column_names == ["id", "Adam"]
    np.testing.assert_array_equal(large_ones["id"], ids[norms > limit])
    np.testing.assert_array_equal(pa.table(table.rows(top=50))["id"], ids[np.argsort(-norms)[:50]])
    np.testing.assert_allclose(table.rows(top=5)["norm"], np.sort(norms)[::-1][:5])
    np.testing.assert_array_equal(np.concatenate([table.select(part=(k, 7))["id"] for k in range(1, 8)]), ids)
    np.testing.assert_array_equal(table.select(partition=1)["id"], ids[table["partition"] == 1])
    np.testing.assert_array_equal(table.get(ids[::999]).partition, table["partition"][::999])


def test_streams_do_not_wait_for_each_other(large):
    table = ckptscope.open(large, memory=1)["emb"]
    readers = [pa.RecordBatchReader.from_stream(table) for _ in range(5)]
    assert sum(batches[-1].num_rows for batches in zip(*readers, strict=True)) == 300_000


@pytest.mark.parametrize("case", ["flipped-bit", "missing-shard", "truncated-shard"])
def test_damage_is_never_data(case):
    right = expected(f"deeprec-hash-table/{case}")["tables"][0]["rows"]
    table = ckptscope.open(HASH_TABLES / case)["emb"]
    for read in (table.to_numpy, lambda: table.get(right)):
        with pytest.raises(ckptscope.DamagedError, match="data-0000"):
            read()
    for read in (pa.table, pl.DataFrame, through_duckdb):
        with pytest.raises(Exception, match="data-0000"):
            read(table)
    rows = table.get(right, salvage=True)
    assert set(rows.status) == {"found", "unknown"}
    for name in ("values", "Adam", "Adam_1"):
        for got, row in zip(rows[name], right.values(), strict=True):
            assert np.isnan(got).all() or got.tolist() == row[name]
    with pytest.warns(ckptscope.SalvageWarning, match="partition"):
        assert sorted(table.select(salvage=True).to_numpy()["id"]) == sorted(rows.ids[rows.found])


@pytest.mark.filterwarnings("ignore::ckptscope.SalvageWarning")
def test_a_salvage_keeps_its_columns_in_step_and_chooses_by_no_damaged_one():
    table = ckptscope.open(HASH_TABLES / "flipped-bit")["emb"]
    sound = table.select(salvage=True)
    assert len(sound) == len(sound["id"]) == len(sound["Adam_1"]) < len(table)
    for chosen in (table.rows("norm(Adam_1) >= 0"), table.rows(top=np.int64(99), by="norm(Adam_1)")):
        assert set(chosen.select("values", salvage=True)["id"]) == set(sound["id"])
    table.select("values").verify()
    with pytest.raises(ckptscope.DamagedError):
        table.verify()


def test_what_is_left_out_or_repeated_is_said(caplog):
    matrix = ckptscope.open(FIXTURES / "vocabularies" / "keras2-lookups")["layer_with_weights-4/embeddings"]
    assert (len(matrix["values"]), len(matrix)) == (7, 8) and "leaves out 1 of 8" in caplog.text
    hashed = ckptscope.open(FIXTURES / "vocabularies" / "keras2-hashing")["layer_with_weights-0/embeddings"]
    for row_numbers in (lambda: hashed["id"], lambda: hashed.head().ids):
        with pytest.raises(ckptscope.NotFoundError, match="row"):
            row_numbers()
    table = ckptscope.open(HASH_TABLES / "duplicate-id")["emb"]
    repeated = table.rows("duplicate")["id"][0]
    assert repeated in table and 5 not in table and "another copy" in table.get(repeated).reason[0]
    with pytest.raises(ckptscope.BadRequestError):
        table.select(part=(3, 2))["id"]


def test_a_stream_gives_no_damaged_row_and_reads_only_its_columns(large, tmp_path):
    folder = shutil.copytree(large, tmp_path / "flipped")
    first = ckptscope.open(folder)["emb"].about.partitions[0]
    [segment] = [segment for segment in first.segments if segment.column == "Adam"]
    with (folder / segment.file).open("r+b") as file:
        file.seek(segment.offset + segment.bytes - 4)
        file.write(b"oops")
    table = ckptscope.open(folder)["emb"]
    assert pa.table(table.select("values")).num_rows == 300_000
    reader = pa.RecordBatchReader.from_stream(table)
    for _ in range(2):
        with pytest.raises(OSError, match="checksum"):
            reader.read_next_batch()


def test_strings_that_are_not_text():
    tensor = ckptscope.open(FIXTURES / "tensorflow" / "all-dtypes")["string"]
    with pytest.raises(pa.ArrowException, match="binary=True"):
        pa.table(tensor)
    assert pa.table(tensor.select(binary=True))["values"].to_pylist() == tensor[:].tolist()


def test_labels_and_neighbours(tmp_path):
    users = ckptscope.open(HASH_TABLES / "basic")["user_id"]
    ids = users["id"]
    sheet = tmp_path / "users.csv"
    sheet.write_text("id,name\n" + "".join(f"{id},<user {id}>\n" for id in ids))
    nearest = users.with_labels(sheet).similar(ids[0], 3, metric="distance").to_pandas()
    right = printed("similar", HASH_TABLES / "basic", "user_id", "-k3", "--metric", "distance", "--", str(ids[0]))[
        "rows"
    ]
    assert nearest["name"].tolist() == [f"<user {row['id']}>" for row in right]
    assert nearest["distance"].tolist() == [row["score"] for row in right]


def test_exports(tmp_path):
    checkpoint = ckptscope.open(HASH_TABLES / "basic")
    chosen = checkpoint["user_id"].rows(top=3, columns="values")
    assert chosen.export(tmp_path / "top.jsonl").rows == 3
    assert [int(json.loads(line)["id"]) for line in (tmp_path / "top.jsonl").read_text().splitlines()] == chosen[
        "id"
    ].tolist()
    with pytest.raises(ckptscope.BadRequestError, match="exists"):
        chosen.export(tmp_path / "top.jsonl")
    checkpoint.export(tmp_path / "all.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "all.npz")["dnn/dense/bias"], checkpoint["dense/bias"][:])
