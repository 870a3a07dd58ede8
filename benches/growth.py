"""How reading, CPU time and memory grow: with the ids of a table, and with the lists that a job is given."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from measure import BINARY, Run, files_in, heading, in_browser, line, read, run

MILLIONS = [10, 100, 300]
# The page is timed at the largest size up to this, for one family of each shape.
MILLIONS_IN_PAGE = 100
FAMILIES = {
    "hash table": "--family hash-table",
    "TFRA": "--family tfra",
    "TFRA side files": "--family tfra-side-files",
    "EmbeddingVariable": "--family embedding-variable",
    "lookup table": "--family lookup-table",
    "string keys": "--family tfra --string-keys",
}
WITH_SLOT_IDS = ["TFRA", "TFRA side files", "EmbeddingVariable"]


@dataclass
class Shape:
    name: str
    job: str
    options: str
    families: list[str]
    # What `synth` writes after the first step.
    later: str = ""
    # The disk that the job needs, as a multiple of the data, which is included.
    room: float = 2


SHAPES = [
    Shape("Check, sound", "check", "--no-slots --partitions 8", list(FAMILIES)),
    Shape("Check, one stray id", "check", "--no-slots --partitions 8 --stray", list(FAMILIES)[:4]),
    Shape("Export, slots lack one id", "export", "--partitions 8 --slot-ids lack-one", WITH_SLOT_IDS, room=1.8),
    Shape(
        "Diff, one partition, slots shuffled", "diff", "--partitions 1 --slot-ids shuffled", WITH_SLOT_IDS, "--churn"
    ),
    Shape("Diff of a delta", "diff", "--no-slots --partitions 8", ["EmbeddingVariable"], "--delta", room=3.3),
]


def synth(folder: Path, options: str) -> None:
    run(BINARY, "synth", folder, *options.split())


def make(folder: Path, shape: Shape, family: str, rows: int) -> int:
    """Writes the input, and gives its bytes."""
    shutil.rmtree(folder, ignore_errors=True)
    options = f"--rows {rows} --dim 1 {FAMILIES[family]} {shape.options}"
    synth(folder, options)
    if shape.later:
        synth(folder, f"{options} {shape.later}")
    os.sync()
    return sum(path.stat().st_size for path in files_in(folder))


def command(folder: Path, shape: Shape) -> tuple[Run, int]:
    """Runs the job, and gives it with the bytes of the tables that it is about."""
    output = folder.with_name("out.parquet")
    steps = [folder / "model.ckpt-1000", folder] if shape.later else [folder]
    data = sum(json.loads(run(BINARY, "--json", "ls", step).output)["tables"][0]["bytes"] for step in steps)
    read(files_in(folder))
    ran = run(BINARY, shape.job, *steps, *(["emb", "-o", str(output)] if shape.job == "export" else []))
    output.unlink(missing_ok=True)
    return ran, data


def page(folder: Path, shape: Shape) -> str:
    job = "diff_all" if shape.job == "diff" else shape.job
    plan = {"folder": str(folder), "table": "emb", "ids": [], "repeats": 1, "jobs": [job], "url": "", "serve": False}
    timing = in_browser(plan).get(job)
    return f"{timing['seconds']:.3g} s, {timing['megabytes']:.0f} MB" if timing else "failed"


def tables(scratch: Path, millions: list[int], names: list[str], with_page: bool) -> None:
    """Each cell is the bytes read over those of the data, the CPU seconds and the memory."""
    folder = scratch / "input"
    in_page = max((size for size in millions if size <= MILLIONS_IN_PAGE and with_page), default=0)
    heading("Job", "Family", *(f"{size:,} million ids" for size in millions), f"Page, {in_page} million" * with_page)
    for shape in SHAPES:
        for family in [family for family in shape.families if any(name in f"{shape.name}, {family}" for name in names)]:
            bytes_per_million = 10 * make(folder, shape, family, 100_000)
            cells, timed = [], ""
            for size in millions:
                shutil.rmtree(folder, ignore_errors=True)
                if (needed := shape.room * size * bytes_per_million) > shutil.disk_usage(scratch).free:
                    cells.append(f"needs {needed / 1e9:.0f} GB of disk")
                    continue
                make(folder, shape, family, size * 1_000_000)
                ran, data = command(folder, shape)
                cells.append(f"{ran.bytes_read / data:.1f}x, {ran.cpu_seconds:.3g} s, {ran.megabytes:.0f} MB")
                if size == in_page and family == shape.families[0]:
                    timed = page(folder, shape)
            line(shape.name, family, *cells, timed)


def long_lists(scratch: Path, usual: str) -> None:
    """Jobs on many ids, steps or entries. `usual` is a step of the usual input."""

    def report(name: str, *arguments: str | Path) -> None:
        ran = min((run(BINARY, *arguments, keep_output=False) for _ in range(2)), key=lambda ran: ran.cpu_seconds)
        line(name, f"{ran.seconds:.3g} s", f"{ran.cpu_seconds:.3g} s", f"{ran.megabytes:.0f} MB")

    def ids_of(step: str | Path) -> list[str]:
        return run(BINARY, "export", step, "emb", "--columns", "id", "--format", "csv", "-o", "-").output.split()[1:]

    heading("Job", "Time", "CPU", "Memory")
    ids, listed, folder = ids_of(usual), scratch / "ids.csv", scratch / "lists"
    # Sorted, they lie all over the table.
    listed.write_text("\n".join(sorted(ids[::10])))
    report("`get --json`, a million ids", "get", usual, "emb", "--ids-file", listed, "--json")
    others = ",0.1234567" * 100
    listed.write_text(f"user_id{',score' * 100}\n" + "".join(f"{one}{others}\n" for one in sorted(ids[:203_000])))
    report("`get --json`, a 207 MB sheet of 101 columns", "get", usual, "emb", "--ids-file", listed, "--json")
    report("`rows --json`, 2 million rows", "rows", usual, "emb", "--json", "--limit", "2000000")
    report("The same to JSON Lines", "export", usual, "emb", "--format", "jsonl", "--part", "1/5", "-o", "-")
    synth(folder, "--rows 10000")
    for path in list(folder.glob("model.ckpt-1000.*")):
        for step in range(1, 200):
            os.link(path, path.with_name(path.name.replace("-1000.", f"-{step}.")))
    listed.write_text("\n".join(ids_of(folder)))
    report("`history --json`, 10,000 ids over 200 steps", "history", folder, "emb", "--ids-file", listed, "--json")
    for name, count in [("500,000", 25_000), ("4 million", 200_000)]:
        shutil.rmtree(folder)
        synth(folder, f"--tables {count} --rows 16 --partitions 4")
        report(f"`stats` of one table, index of {name} entries", "stats", folder, "emb_0")
        report(f"`ls`, index of {name} entries", "ls", folder)
    shutil.rmtree(folder)
