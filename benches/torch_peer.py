"""Writes checkpoints with torch's and safetensors' own writers, and times their readers on them.

usage: torch_peer.py write KIND FOLDER ROWS | torch_peer.py JOB KIND FOLDER ID

The tables have TorchRec's and RecIS's names and layouts, and random rows. Neither library takes part.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

RANKS = 8
COLUMN_CHUNKS = 4
DIM = 16
STEPS = (1000, 2000)
SLOTS = ("momentum1", "exp_avg_sq")
WEIGHTS = "ec._embedding_module.embeddings.emb.weight"
BUFFERS = "ec._managed_collision_collection._managed_collision_modules.emb."
VACANT = 2**63 - 1


def columns(rank: int, step: int, shape: tuple[int, int]) -> list[NDArray[np.float32]]:
    """Values and two slots. The second step changes a tenth of the rows."""
    random = np.random.default_rng(rank)
    values = [random.standard_normal(shape, np.float32) * 0.05 for _ in range(3)]
    if step != STEPS[0]:
        values[0][::10] += 0.01
    return values


def remapper(rank: int, rows: int) -> dict[str, NDArray[np.int64]]:
    """The buffers of a nearly full sorted ZCH table, whose rows are in no order."""
    random, block = np.random.default_rng(100 + rank), 2**63 // RANKS
    ids = np.full(rows, VACANT)
    ids[: rows - rows // 100] = np.sort(random.integers(rank * block, (rank + 1) * block - 1, rows - rows // 100))
    return {
        "_mch_sorted_raw_ids": ids,
        "_mch_remapped_ids_mapping": np.append(random.permutation(rows - 1), rows - 1) + rank * rows,
        "_mch_counts": random.integers(1, 1000, rows),
    }


def write_rank(rank: int, ranks: int, kind: str, folder: Path, rows: int, store: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    mesh = init_device_mesh("cpu", (ranks,))
    axis, shape = (1, (rows, DIM // ranks)) if kind == "columns" else (0, (rows // ranks, DIM))
    for step in STEPS:
        names = [WEIGHTS, *(f"state.{WEIGHTS}.emb.{slot}" for slot in SLOTS)]
        arrays: dict[str, Any] = dict(zip(names, columns(rank, step, shape), strict=True))
        if kind == "zch":
            arrays |= {BUFFERS + name: buffer for name, buffer in remapper(rank, shape[0]).items()}
        state = {name: DTensor.from_local(torch.from_numpy(one), mesh, [Shard(axis)]) for name, one in arrays.items()}
        dcp.save(state, checkpoint_id=folder / f"model.ckpt-{step}")
    dist.destroy_process_group()


def write_recis(folder: Path, rows: int) -> None:
    for step in STEPS:
        place = folder / f"model.ckpt-{step}"
        place.mkdir(parents=True)
        files, blocks, keys = {}, {}, {}
        for rank in range(RANKS):
            random, begin, end = np.random.default_rng(rank), rank * 65536 // RANKS, (rank + 1) * 65536 // RANKS
            ids = random.integers(-(2**47), 2**47, rows // RANKS) << 16 | random.integers(begin, end, rows // RANKS)
            slots = dict(zip(("embedding", *SLOTS), columns(rank, step, (len(ids), DIM)), strict=True))
            arrays: dict[str, Any] = {}
            for slot, array in [("id", ids), *slots.items()]:
                name = f"emb.{slot}/part_{rank}_{RANKS}"
                arrays[name], blocks[name], keys[name] = array, rank, f"emb@{slot}^{begin:05}@{end:05}@65536"
            file = f"model-{rank:06}-of-{RANKS:06}.safetensors"
            files[file] = rank
            save_file(arrays, place / file)
        (place / "index").write_text(json.dumps({"block_index": blocks, "file_index": files}))
        (place / "tensorkey.json").write_text(json.dumps(keys))


def load(place: Path, names: list[str]) -> list[Any]:
    about = dcp.FileSystemReader(place).read_metadata().state_dict_metadata
    state = {name: torch.empty(about[name].size, dtype=about[name].properties.dtype) for name in names}
    dcp.load(state, checkpoint_id=place, no_dist=True)
    return [state[name] for name in names]


def one_id(kind: str, place: Path, id: int) -> list[float]:
    if kind == "recis":
        rank = id % 65536 * RANKS // 65536
        with safe_open(place / f"model-{rank:06}-of-{RANKS:06}.safetensors", "np") as file:
            (row,) = np.flatnonzero(file.get_tensor(f"emb.id/part_{rank}_{RANKS}") == id)
            return list(file.get_slice(f"emb.embedding/part_{rank}_{RANKS}")[row : row + 1][0].tolist())
    if kind == "zch":
        ids, rows = load(place, [BUFFERS + "_mch_sorted_raw_ids", BUFFERS + "_mch_remapped_ids_mapping"])
        id = int(rows[ids == id])
    return list(load(place, [WEIGHTS])[0][id].tolist())


def statistics(kind: str, place: Path, _: int) -> int:
    """The mean, deviation and range of the values and both slots. Gives how many numbers that was."""
    if kind == "recis":
        files = [safe_open(path, "pt") for path in sorted(place.glob("*.safetensors"))]
        arrays = [file.get_tensor(name) for file in files for name in list(file.keys()) if ".id/" not in name]
    else:
        arrays = load(place, [WEIGHTS, *(f"state.{WEIGHTS}.emb.{slot}" for slot in SLOTS)])
    for array in arrays:
        array.mean(), array.std(), array.aminmax()
    return sum(array.numel() for array in arrays)


def main() -> None:
    job, kind, folder, number = sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
    if job == "write" and kind == "recis":
        write_recis(folder, number)
    elif job == "write":
        ranks = COLUMN_CHUNKS if kind == "columns" else RANKS
        with tempfile.TemporaryDirectory() as store:
            torch.multiprocessing.spawn(write_rank, (ranks, kind, folder, number, f"{store}/ranks"), ranks)
    else:
        work = one_id if job == "one_id" else statistics
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            answer = work(kind, folder / f"model.ckpt-{STEPS[0]}", number)
            seconds.append(time.perf_counter() - started)
        print(json.dumps({"seconds": min(seconds), "answer": answer}))


if __name__ == "__main__":
    main()
