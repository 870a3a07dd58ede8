"""A planted run of ten steps: its trend equals NumPy's, and each bad model fails the gate."""

# mypy: allow-untyped-defs, allow-untyped-calls

import csv
import json
import subprocess

import bundles
import numpy as np
import pyarrow.parquet as pq
import pytest
from answers import COMMAND

STEPS = range(100, 1100, 100)


def ask(*args):
    done = subprocess.run([COMMAND, "--json", *args], capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode, json.loads(done.stdout)


def save(prefix, model):
    """`user` is an EmbeddingVariable with a slot, and `item_emb` a matrix with one."""
    tensors = {"dnn/kernel": model["kernel"], "item_emb": model["items"], "item_emb/Adagrad": model["item_slot"]}
    for stem, values in (("user", "users"), ("user/Adagrad", "user_slot")) if "ids" in model else ():
        nothing = np.zeros(0, np.int64)
        parts = {"keys": model["ids"], "values": model[values], "versions": nothing, "freqs": nothing}
        tensors |= {f"{stem}-{part}": array for part, array in parts.items()}
    bundles.write(prefix, tensors)
    return prefix


def train():
    """Ids come and go, are saved in a new order each time, and go NaN between 600 and 700."""
    random = np.random.default_rng(7)

    def noise(*shape):
        return random.normal(size=shape).astype(np.float32)

    model = {"ids": np.zeros(0, np.int64), "users": noise(0, 6), "user_slot": noise(0, 6), "kernel": noise(6, 2)}
    model |= {"items": noise(50, 5), "item_slot": np.full((50, 5), 0.1, np.float32)}
    for step in STEPS:
        new = {"ids": random.integers(-(2**62), 2**62, 300), "users": noise(300, 6) / 50}
        new["user_slot"] = np.full((300, 6), 0.1, np.float32)
        order = random.permutation(len(model["ids"]) + 300)[20:]
        model = {name: array.copy() for name, array in model.items()}
        model |= {name: np.concatenate([model[name], rows])[order] for name, rows in new.items()}
        for values, slot in (("users", "user_slot"), ("items", "item_slot")):
            trained = random.random(len(model[values])) < 0.3
            gradient = noise(trained.sum(), model[values].shape[1])
            model[values][trained] += gradient / 20
            model[slot][trained] += gradient**2
        if step == 700:
            model["users"][:150, 2] = model["kernel"][0, 0] = np.nan
        yield step, model


@pytest.fixture(scope="module", name="run")
def planted_run(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("run"), dict(train())
    for step, model in models.items():
        save(folder / f"model.ckpt-{step}", model)
    return folder, models


def figures(ids, values, slot, before):
    values = values.astype(np.float64)
    finite = np.isfinite(values).all(axis=1)
    norms = np.percentile(np.linalg.norm(values[finite], axis=1), [0, 5, 50, 95, 100])
    found = dict(zip(["norm_min", "norm_p5", "norm_p50", "norm_p95", "norm_max"], norms, strict=True))
    found |= {"rows": len(ids), "non_finite": (~finite).sum(), "untrained": (slot == slot[:, :1]).all(axis=1).sum()}
    if before is None:
        return found
    common, in_old, in_new = np.intersect1d(before[0], ids, return_indices=True)
    old, new = before[1][in_old].astype(np.float64), values[in_new]
    both = np.isfinite(old + new).all(axis=1)
    drift = np.linalg.norm(new[both] - old[both]) / np.linalg.norm(old[both])
    return found | {"added": len(ids) - len(common), "removed": len(before[0]) - len(common), "drift": drift}


@pytest.mark.parametrize("room", [[], ["--memory", "1"]])
def test_the_trend_equals_numpys(run, room):
    folder, models = run
    rows = {(row["name"], row["step"]): row for row in ask("trend", folder, *room)[1]["rows"]}
    assert len(rows) == 2 * len(STEPS)
    embeddings = {
        "user": lambda model: (model["ids"], model["users"], model["user_slot"]),
        "item_emb": lambda model: (np.arange(50), model["items"], model["item_slot"]),
    }
    for (name, step), row in rows.items():
        before = embeddings[name](models[step - 100]) if step > 100 else None
        expected = figures(*embeddings[name](models[step]), before)
        assert {field: row[field] for field in expected} == pytest.approx(expected, rel=2e-7), (name, step)
    assert (rows["user", 100]["drift"], rows["user", 700]["non_finite"]) == (None, 150)


def test_the_files_of_a_trend_hold_its_json(run, tmp_path):
    rows = ask("trend", run[0], "-o", tmp_path / "trend.parquet")[1]["rows"]
    assert pq.read_table(tmp_path / "trend.parquet").to_pylist() == rows
    ask("trend", run[0], "-o", tmp_path / "trend.csv")
    for line, row in zip(csv.DictReader((tmp_path / "trend.csv").read_text().splitlines()), rows, strict=True):
        assert {name: type(row[name])(text) if text else None for name, text in line.items()} == row


def test_the_last_sound_step_is_named(run):
    status, checked = ask("check", run[0], "--all-steps")
    assert (status, checked["last_sound"]) == (1, str(run[0] / "model.ckpt-600"))
    assert [(step["step"], step["errors"]) for step in checked["steps"]] == [(step, step > 600) for step in STEPS]
    assert len(checked["events"]) == 1
    assert "600 and 700, 2 variables went bad: dnn/kernel, user. Their order cannot be known" in checked["events"][0]


def keeping(model, count):
    return model | {name: model[name][:count] for name in ("ids", "users", "user_slot")}


BAD_MODELS = {
    "zeroed": ("zeroed", lambda model: model | {"users": model["users"] * 0}),
    "mostly zeroed": ("zeroed", lambda model: model | {"items": model["items"] * (np.arange(50) < 9)[:, None]}),
    "collapsed": ("collapsed", lambda model: model | {"items": model["items"][[3] * 50]}),
    "scaled up": ("scale", lambda model: model | {"items": model["items"] * 1000}),
    "scaled down": ("scale", lambda model: model | {"users": model["users"] / 100}),
    "emptied": ("removed", lambda model: keeping(model, 0)),
    "mostly evicted": ("removed", lambda model: keeping(model, 500)),
    "gone": ("gone", lambda model: {name: array for name, array in model.items() if name != "ids"}),
}


@pytest.mark.parametrize("case", BAD_MODELS)
def test_a_bad_model_fails_the_gate_unless_it_is_ignored(run, tmp_path, case):
    rule, spoil = BAD_MODELS[case]
    paths = [save(tmp_path / "new", spoil(run[1][600])), "--against", run[0] / "model.ckpt-500"]
    status, report = ask("check", *paths)
    [failure] = report["gate"]["failures"]
    assert (status, failure["kind"]) == (1, rule)
    assert "the limit is" in failure["message"]
    assert ask("check", *paths, "--strict", "--ignore", failure["name"][:3] + "*")[0] == 0
    assert ask("check", *paths, "--ignore", "dnn")[0] == 1


def test_exactly_tenfold_fails(run, tmp_path):
    model = run[1][500]
    for factor, status in ((10, 1), (0.1, 1), (9.9, 0)):
        new = save(tmp_path / "new", model | {"items": model["items"] * np.float32(factor)})
        assert ask("check", new, "--against", run[0] / "model.ckpt-500")[0] == status, factor
        assert ask("check", new, "--against", run[0] / "model.ckpt-500", "--max-scale", "11")[0] == 0


def test_a_limit_that_cannot_be_measured_does_not_pass(run, tmp_path):
    old = save(tmp_path / "old", run[1][500] | {"items": run[1][500]["items"] * np.nan})
    command = [COMMAND, "check", run[0] / "model.ckpt-500", "--against", old]
    for limit, status in (([], 0), (["--max-drift", "1"], 2)):
        assert subprocess.run(command + limit, capture_output=True, check=False).returncode == status


def test_healthy_steps_pass_until_a_limit_is_tighter(run):
    for step in range(200, 700, 100):
        paths = [run[0] / f"model.ckpt-{step}", "--against", run[0] / f"model.ckpt-{step - 100}"]
        status, report = ask("check", *paths, "--strict")
        assert (status, report["gate"]["within_limits"]) == (0, True)
    user = next(table for table in report["gate"]["tables"] if table["name"] == "user")
    shares = {rule: user[rule] / user["ids_before"] for rule in ("added", "removed")} | {"drift": user["drift"]}
    for rule, figure in shares.items():
        assert ask("check", *paths, f"--max-{rule}", f"{figure * 101}%")[0] == 0
        status, report = ask("check", *paths, f"--max-{rule}", str(figure * 0.99))
        [failure] = report["gate"]["failures"]
        assert (status, failure["kind"], failure["figure"], failure["limit"]) == (1, rule, figure, figure * 0.99)
