"""pyarrow, DuckDB and NumPy read our exports back equal to the fixtures' expected rows."""

import csv
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bundles
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from answers import FIXTURES, ROOT, Records, Rows, exact, expected_tables, label, run


def read_pyarrow(file: Path) -> Records:
    return list(pq.read_table(file).to_pylist())


def read_duckdb(file: Path) -> Records:
    relation = duckdb.read_parquet(str(file))
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def read_npz(file: Path) -> Records:
    assert zipfile.ZipFile(file).testzip() is None
    arrays = dict(np.load(file))

    def cell(name: str, row: int) -> Any:
        present = arrays.get(f"{name}.present")
        return arrays[name][row] if present is None or present[row] else None

    return [{name: cell(name, row) for name in arrays} for row in range(len(arrays["id"]))]


def read_jsonl(file: Path) -> Records:
    return [json.loads(line) for line in file.read_text().splitlines()]


def read_csv(file: Path) -> Records:
    records = []
    with file.open(newline="") as lines:
        for line in csv.DictReader(lines):
            record: dict[str, Any] = {"id": line.pop("id").removeprefix("'")}
            for heading, field in line.items():
                stem, _, number = heading.rpartition("_")
                if field:
                    record.setdefault(stem if number.isdigit() and f"{stem}_0" in line else heading, []).append(field)
            records.append(record)
    return records


READERS = [
    ("parquet", read_pyarrow),
    ("parquet", read_duckdb),
    ("npz", read_npz),
    ("jsonl", read_jsonl),
    ("csv", read_csv),
]


@pytest.mark.parametrize(("ending", "read"), READERS)
@pytest.mark.parametrize(("path", "name", "rows"), expected_tables())
def test_tables(
    path: Path, name: str, rows: Rows, ending: str, read: Callable[[Path], Records], tmp_path: Path
) -> None:
    file = tmp_path / f"out.{ending}"
    run("export", path, name, "-o", file)
    [table] = [table for table in run("ls", path)["tables"] if table["name"] == name]
    records = read(file)
    assert len(records) == table["rows"]
    assert {label(record["id"]) for record in records} == rows.keys()
    for key, row in rows.items():
        # The imitated tables have counters that their expected rows leave out.
        columns = [(own["name"], own["dtype"]) for own in table["columns"] if own["role"] in ("values", "slot")]
        copies = [record for record in records if label(record["id"]) == key]
        found = [[exact(copy.get(name), dtype) for name, dtype in columns] for copy in copies]
        assert [exact(row.get(name), dtype) for name, dtype in columns] in found


def test_every_dtype(tmp_path: Path) -> None:
    path = FIXTURES / "tensorflow" / "all-dtypes"
    for number, tensor in enumerate(run("ls", path)["tensors"]):
        name, dtype, shape = tensor["name"], tensor["dtype"], tensor["shape"]
        ids = [str(row) for row in range(shape[0] if shape else 1)]
        stored = [row["columns"]["values"] for row in run("get", path, name, *ids)["rows"]] if ids else []
        elements = [item for row in stored for item in row]
        npy, parquet = tmp_path / f"{number}.npy", tmp_path / f"{number}.parquet"
        run("export", path, name, "-o", parquet)
        readings: list[Any] = [[row["values"] for row in read(parquet)] for read in (read_pyarrow, read_duckdb)]
        if dtype in ("string", "variant"):
            raw = [bytes.fromhex(item["hex"]) if isinstance(item, dict) else item.encode() for item in elements]
            for rows in readings:
                items = [item for row in rows for item in (row if isinstance(row, list) else [row])]
                assert [item if isinstance(item, bytes) else item.encode() for item in items] == raw
            continue
        run("export", path, name, "-o", npy)
        array = np.load(npy)
        assert list(array.shape) == shape
        if dtype.startswith("complex"):
            array = np.stack([array.real, array.imag], axis=-1)
            elements, dtype = [part for pair in elements for part in pair], str(array.dtype)
        for found in [array, *(np.array(rows, dtype=object) for rows in readings)]:
            assert exact(found, dtype) == exact(elements, dtype), name


def test_a_table_of_many_pages_and_row_groups(tmp_path: Path) -> None:
    path = tmp_path / "model"
    run("synth", path, "--rows", "200000", "--partitions", "2", "--family", "embedding-variable")
    for ending in ("parquet", "npy", "tsv"):
        run("export", path, "emb", "-o", tmp_path / f"out.{ending}")
    run("export", path, "emb", "-o", tmp_path / "values.npy", "--columns", "values")
    run("export", path, "emb", "-o", tmp_path / "partitions.parquet", "--per-partition")
    (tmp_path / "parts").mkdir()
    for part in (1, 2, 3):
        run("export", path, "emb", "-o", tmp_path / "parts" / f"{part}.parquet", "--part", f"{part}/3")

    table, records = pq.read_table(tmp_path / "out.parquet"), np.load(tmp_path / "out.npy")
    assert pq.ParquetFile(tmp_path / "out.parquet").num_row_groups > 2
    assert table["id"].type == pa.int64()
    assert pa.types.is_fixed_size_list(table["values"].type)
    assert table.equals(pq.read_table(tmp_path / "partitions.parquet"))
    assert table.equals(pq.read_table(tmp_path / "parts"))
    values = table["values"].combine_chunks().flatten().to_numpy().reshape(200_000, 16)
    assert np.array_equal(records["id"], table["id"])
    assert np.array_equal(records["frequency"], table["frequency"])
    assert np.array_equal(records["values"], values)
    assert np.array_equal(np.load(tmp_path / "values.npy"), values)
    assert np.array_equal(np.loadtxt(tmp_path / "out.tsv", dtype=np.float32), values)
    labels = np.loadtxt(tmp_path / "out.metadata.tsv", dtype=str, skiprows=1)[:, 0]
    # The Projector makes a double of any label that looks like a number.
    shown = [int(label[1:]) if label.startswith("'") else int(float(label)) for label in labels]
    assert shown == records["id"].tolist()
    last = run("get", path, "emb", str(records["id"][-1]))["rows"][0]["columns"]
    assert values[-1].tolist() == last["values"]
    sums = duckdb.read_parquet(str(tmp_path / "out.parquet")).aggregate("count(distinct id), max(values[16])")
    assert sums.fetchall() == [(200_000, values[:, 15].max())]


@pytest.mark.parametrize("seed", range(40))
def test_any_shape_with_any_slots(seed: int, tmp_path: Path) -> None:
    random = np.random.default_rng(seed)
    shape = tuple(int(size) for size in random.integers(1, 4, seed % 5))
    dtype = str(random.choice(list(bundles.DTYPES))) if seed % 2 else "float32"
    slot_shapes = {"Adam": shape, "Adam_1": shape, "Adafactor": shape[:-1], "Momentum": shape[:1]}
    tensors = {"w": np.asarray(random.uniform(0, 100, shape)).astype(dtype)}
    for slot, slot_shape in slot_shapes.items():
        if random.random() < 0.6:
            tensors[f"w/{slot}"] = np.asarray(random.normal(size=slot_shape), dtype=np.float32)
    bundles.write(tmp_path / "model", tensors)

    run("export", tmp_path, "w", "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), tensors["w"], strict=True)

    names = run("get", tmp_path, "w", "0")["rows"][0]["columns"]
    assert len(shape) == 0 or all(f"w/{slot}" not in tensors or slot in names for slot in ("Adam", "Adam_1"))
    columns = {name: tensors["w" if name == "values" else f"w/{name}"] for name in names}
    run("export", tmp_path, "w", "-o", tmp_path / "out.npz")
    assert zipfile.ZipFile(tmp_path / "out.npz").testzip() is None
    for name, array in columns.items():
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")[name], array, strict=True)

    rows = shape[0] if shape else 1
    for ending, read in READERS:
        if ending == "npz":
            continue
        run("export", tmp_path, "w", "-o", tmp_path / f"{read.__name__}.{ending}")
        records = read(tmp_path / f"{read.__name__}.{ending}")
        assert [int(record["id"]) for record in records] == list(range(rows))
        for name, array in columns.items():
            found = [exact(record[name], array.dtype.name) for record in records]
            assert found == [exact(row.tolist(), array.dtype.name) for row in array.reshape(rows, -1)], (ending, name)

    if tensors["w"].size > rows and dtype != "bool":
        run("export", tmp_path, "w", "-o", tmp_path / "out.tsv")
        vectors = np.loadtxt(tmp_path / "out.tsv", ndmin=2).astype(dtype)
        np.testing.assert_array_equal(vectors, tensors["w"].reshape(rows, -1))


def test_slots_of_real_optimizers(tmp_path: Path) -> None:
    cases = ROOT / "tests" / "cases"
    run("export", cases / "weight-with-slots", "layer_0/output/dense/kernel", "-o", tmp_path / "kernel.npy")
    kernel = np.load(tmp_path / "kernel.npy")
    assert (kernel.dtype, kernel.shape) == (np.float32, (16, 16))
    run("export", cases / "factored-slots", "w", "-o", tmp_path / "factored.npz")
    assert np.load(tmp_path / "factored.npz")["vr"].shape == (100,)


@pytest.mark.parametrize(("rows", "width", "mean"), [(3, 2, 0.0), (700, 13, 1e4), (40_000, 24, 0.5), (300, 130, 0.0)])
def test_principal_components_agree_with_numpy(tmp_path: Path, rows: int, width: int, mean: float) -> None:
    random = np.random.default_rng(rows)
    matrix = (random.normal(size=(rows, width)) @ random.normal(size=(width, width)) + mean).astype(np.float32)
    stored = np.vstack([np.full((1, width), np.nan, np.float32), matrix])
    bundles.write(tmp_path / "model", {"emb": stored})
    mapped = run("map", tmp_path / "model", "emb")

    variances, directions = np.linalg.eigh(np.cov(matrix.astype(np.float64), rowvar=False))
    assert (mapped["rows"], mapped["non_finite"]) == (rows, 1)
    for number, component in enumerate(mapped["components"]):
        direction = directions[:, -1 - number]
        direction = direction * np.sign(direction[np.abs(direction).argmax()])
        np.testing.assert_allclose(component["direction"], direction, atol=1e-9)
        np.testing.assert_allclose(component["variance"], variances[-1 - number], rtol=1e-9)
        np.testing.assert_allclose(component["share"], variances[-1 - number] / variances.sum(), rtol=1e-9)
    axes = np.array([component["direction"] for component in mapped["components"]])
    places = (matrix - matrix.mean(axis=0, dtype=np.float64)) @ axes.T
    if mapped["points"]:
        np.testing.assert_allclose([[point["pc1"], point["pc2"]] for point in mapped["points"]], places, atol=1e-7)
    else:
        counts, _, _ = np.histogram2d(places[:, 1], places[:, 0], bins=(160, 240), range=mapped["window"][::-1])
        np.testing.assert_array_equal(mapped["density"]["counts"], counts)


def test_every_weight_goes_into_one_archive_or_a_folder(tmp_path: Path) -> None:
    case = FIXTURES / "vocabularies" / "tf1-mod-and-div"
    run("export", case, "-o", tmp_path / "all.npz")
    run("export", case, "-o", tmp_path / "all")
    archive = np.load(tmp_path / "all.npz")
    for matrix in json.loads((case / "expected.json").read_text())["matrices"]:
        name, feature = matrix["name"], matrix["feature"]
        np.testing.assert_array_equal(archive[name], np.load(tmp_path / "all" / f"{name}.npy"))
        known = {value: about for value, about in matrix["values"].items() if about["known"]}
        for about in known.values():
            np.testing.assert_array_equal(archive[name][about["row"]], np.float32(about["vector"]))
        # Its ids are its row numbers, so it needs no list of them.
        if name != "shop_emb":
            listed = pq.read_table(tmp_path / "all" / f"{name}.by_{feature}.parquet").to_pydict()
            assert {str(value): row for value, row in zip(listed["id"], listed["row"], strict=True)} == {
                value: about["row"] for value, about in known.items()
            }
            assert list(archive[f"{name}/by_{feature}/row"]) == listed["row"]


def test_every_weight_includes_tables_and_no_optimizer_state(tmp_path: Path) -> None:
    run("synth", tmp_path / "run", "--rows", "500")
    run("export", tmp_path / "run", "-o", tmp_path / "all.npz")
    run("export", tmp_path / "run", "emb", "-o", tmp_path / "emb.npz")
    archive, table = np.load(tmp_path / "all.npz"), np.load(tmp_path / "emb.npz")
    assert sorted(archive) == ["dnn/dense/bias", "dnn/dense/kernel", "emb/id", "emb/values"]
    for column in ("id", "values"):
        np.testing.assert_array_equal(archive[f"emb/{column}"], table[column])
