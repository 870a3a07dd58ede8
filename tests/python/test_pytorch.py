"""The PyTorch stacks through the package, and safetensors exports through that library's own reader."""

import json
from pathlib import Path
from typing import Any

import ckptscope
import numpy as np
import pyarrow as pa
import pytest
import safetensors
import safetensors.numpy
from answers import FIXTURES, exact, expected, printed, run

TABLES = ["torchrec/zch", "torchrec/hash_zch", "torchrec/shardings", "recis/three_ranks", "dynamicemb/native_types"]


def saved(case: str) -> Path:
    return FIXTURES / case / str(expected(case)["checkpoint"])


@pytest.mark.parametrize("case", TABLES)
def test_tables(case: str) -> None:
    checkpoint = ckptscope.open(saved(case))
    for about in expected(case)["tables"]:
        table = checkpoint[about["name"]]
        streamed = {str(row["id"]): exact(row["values"], "float32") for row in pa.table(table).to_pylist()}
        assert streamed == {key: exact(row["value"], "float32") for key, row in about["rows"].items()}
        if about["rows"]:
            rows = table.get([int(key) for key in about["rows"]])
            assert rows["values"].tolist() == [row["value"] for row in about["rows"].values()]


@pytest.mark.parametrize("case", ["dcp/strides", "dcp/dtensor_grid", "torch-save/shared_storage"])
def test_slices(case: str) -> None:
    checkpoint = ckptscope.open(saved(case))
    for name, about in expected(case)["tensors"].items():
        if len(about["shape"]) > 1:
            whole = np.reshape(about["values"], about["shape"])
            assert checkpoint[name][:, 1::2].tolist() == whole[:, 1::2].tolist(), name


def arrays(file: Path) -> dict[str, Any]:
    return dict(safetensors.deserialize(file.read_bytes()))


def test_every_weight_keeps_its_type_and_its_bits(tmp_path: Path) -> None:
    run("export", saved("safetensors/dtypes"), "-o", tmp_path / "all.safetensors")
    assert arrays(tmp_path / "all.safetensors") == arrays(saved("safetensors/dtypes"))
    bytes_ = (tmp_path / "all.safetensors").read_bytes()
    start = 8 + int.from_bytes(bytes_[:8], "little")
    header = json.loads(bytes_[8:start])
    assert all((start + header[name]["data_offsets"][0]) % 8 == 0 for name in ("int64", "float64", "complex64"))


def test_a_tensor_keeps_its_name_and_shape(tmp_path: Path) -> None:
    about = expected("dcp/strides")["tensors"]["permuted"]
    run("export", saved("dcp/strides"), "permuted", "-o", tmp_path / "one.safetensors")
    [(name, array)] = arrays(tmp_path / "one.safetensors").items()
    assert (name, array["dtype"], array["shape"]) == ("permuted", "BF16", about["shape"])
    assert (np.frombuffer(array["data"], "<u2").astype("<u4") << 16).view("<f4").tolist() == about["values"]


@pytest.mark.parametrize("case", ["torchrec/zch", "tfra/tf1_unhealthy"])
def test_a_table_has_the_arrays_of_its_npz(case: str, tmp_path: Path) -> None:
    for table in printed("ls", FIXTURES / case)["tables"]:
        (tmp_path / "out.safetensors").unlink(missing_ok=True)
        for ending in ("npz", "safetensors"):
            run("export", FIXTURES / case, table["name"], "-o", tmp_path / f"out.{ending}", "--force")
        np.testing.assert_equal(
            safetensors.numpy.load_file(tmp_path / "out.safetensors"), dict(np.load(tmp_path / "out.npz"))
        )


def test_strings_are_refused(tmp_path: Path) -> None:
    with pytest.raises(ckptscope.BadRequestError, match="holds only numbers"):
        ckptscope.open(FIXTURES / "tensorflow" / "all-dtypes").export(tmp_path / "all.safetensors")
    assert not list(tmp_path.iterdir())
