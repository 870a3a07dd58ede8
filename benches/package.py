"""Times the Python package against TensorFlow's reader, in one process, on files in the page cache."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ckptscope
import numpy as np
import pyarrow
import tensorflow as tf
from measure import BINARY, heading, line, run

IMPORT = "import time, numpy; t = time.perf_counter(); import ckptscope; ckptscope.open; print(time.perf_counter() - t)"


def seconds(work: Callable[[], Any], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def shown(time: float) -> str:
    return f"{time * 1000:.3g} ms" if time < 1 else f"{time:.3g} s"


def table(scratch: Path, options: str, repeats: int) -> None:
    run(BINARY, "synth", scratch / "table", *options.split())
    run(BINARY, "synth", scratch / "dense", *options.split(), "--family", "dense", "--no-slots", "--partitions", "1")
    os.sync()
    prefix, dense = (str(scratch / name / "model.ckpt-1000") for name in ("table", "dense"))
    # The same bytes as the column, as one tensor, which is the best case for TensorFlow.
    reader = tf.train.load_checkpoint(dense)
    theirs = min(seconds(lambda: reader.get_tensor("emb"), 2 * repeats))
    heading("Job", "ckptscope", "`get_tensor`, at best", "Ratio")

    def report(job: str, work: Callable[[], Any], count: int = repeats, peer: float | None = None) -> None:
        ours = statistics.median(seconds(work, count))
        line(job, shown(ours), shown(peer) if peer else "", f"{peer / ours:.1f}" if peer else "")

    # Each is opened anew, since an open checkpoint remembers what it has verified.
    report("A column into NumPy", lambda: ckptscope.open(prefix)["emb"]["values"], peer=theirs)
    report("A tensor into NumPy", lambda: ckptscope.open(dense)["emb"][:], peer=theirs)
    report("Ids and a column into Arrow", lambda: pyarrow.table(ckptscope.open(prefix)["emb"].select("values")))
    users = ckptscope.open(prefix)["emb"]
    ids = np.random.default_rng(0).permutation(users["id"])[:100_000]
    singles = iter(ids)
    report("One id from an open table", lambda: users.get([next(singles)])["values"], 1000)
    report("100,000 ids", lambda: ckptscope.open(prefix)["emb"].get(ids)["values"])
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(2 * repeats + 1)]
    line("Import, after NumPy's", shown(statistics.median(imports)), "", "")
