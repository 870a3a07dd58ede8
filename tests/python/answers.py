"""The fixtures' right answers, and the command that CKPTSCOPE names."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = os.environ.get("CKPTSCOPE", str(ROOT / "target" / "debug" / "ckptscope"))
DAMAGED = {"flipped-bit", "missing-shard", "truncated-shard"}

Rows = dict[str, dict[str, Any]]
Records = list[dict[str, Any]]


def run(*args: str | Path) -> Any:
    done = subprocess.run([COMMAND, "--json", *args], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def expected_tables() -> list[Any]:
    """Each sound table that a fixture lists row by row, as its path, its name and its rows."""
    found = []
    folders = ["deeprec-hash-table/*", "tfra/*", "deeprec-imitated/*", "tensorflow/lookup-tables"]
    for case in sorted(case for folder in folders for case in FIXTURES.glob(folder) if case.name not in DAMAGED):
        path = case / "model.ckpt-1000" if case.name == "two-steps" else case
        for table in json.loads((case / "expected.json").read_text())["tables"]:
            renamed = {
                key: {"values" if name == "value" else name: values for name, values in row.items()}
                for key, row in table["rows"].items()
            }
            rows = {key: row for key, row in renamed.items() if row.get("values") is not None}
            found.append(pytest.param(path, table["name"], rows, id=f"{case.name}/{table['name']}"))
    return found


def label(key: Any) -> str:
    return key.decode() if isinstance(key, bytes) else str(key)


def exact(elements: Any, dtype: str) -> list[Any] | None:
    """A row's elements in the column's own type, so that they compare bit for bit, but for the payload of a NaN."""
    if elements is None:
        return None
    items = np.ravel(np.array(elements, dtype=object))
    if dtype == "string":
        return [label(item) for item in items]
    if "float" in dtype:
        return [repr(np.float64(item) if dtype == "float64" else np.float32(item)) for item in items]
    return [int({"true": 1, "false": 0}.get(str(item), item)) for item in items]


def expected(case: str) -> Any:
    return json.loads((FIXTURES / case / "expected.json").read_text())


def printed(*args: str | Path) -> Any:
    """The command's JSON, whatever its exit status."""
    return json.loads(subprocess.run([COMMAND, "--json", *args], capture_output=True, check=False).stdout)
