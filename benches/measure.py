"""Runs processes and the page, measures them, and prints Markdown."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BINARY = os.environ.get("CKPTSCOPE", str(HERE.parent / "target/release/ckptscope"))


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str = ""
    cpu_seconds: float = 0
    bytes_read: int = 0


def bytes_read() -> int:
    """What this process and its ended children have read, by Linux's count."""
    counts = Path("/proc/self/io")
    return int(counts.read_text().split()[1]) if counts.exists() else 0


def run(*command: str | Path, keep_output: bool = True) -> Run:
    """Runs a whole process. GNU time reports its memory, which would otherwise include this one's."""
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as usage:
        started, read_before = time.perf_counter(), bytes_read()
        ran = subprocess.run(
            ["time", "-qf%M %U %S", "-o", usage.name, *command],
            stdout=output if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=False,
        )
        seconds, read = time.perf_counter() - started, bytes_read() - read_before
        if ran.returncode > 1:
            sys.exit(f"{command}: {ran.stderr.decode()}")
        output.seek(0)
        kilobytes, user, system = map(float, usage.read().split())
        return Run(seconds, kilobytes / 1000, output.read().decode(), user + system, read)


def in_browser(plan: dict[str, Any]) -> dict[str, Any]:
    """What page.js measures for `plan`, by job."""
    ran = subprocess.run(
        ["node", HERE / "page.js"],
        input=json.dumps(plan),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env={**os.environ, "CKPTSCOPE": BINARY},
    )
    return dict(json.loads(ran.stdout))


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def evict(files: list[Path]) -> None:
    """Drops `files` from the page cache."""
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read(files: list[Path]) -> Run:
    def drain(path: Path) -> None:
        buffer = bytearray(1 << 18)
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    started = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(drain, files))
    return Run(time.perf_counter() - started, 0)


def write(path: Path, size: int) -> Run:
    block, started = random.randbytes(1 << 22), time.perf_counter()
    with path.open("wb", buffering=0) as file:
        for _ in range(size >> 22):
            file.write(block)
    return Run(time.perf_counter() - started, 0)


def line(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    line(*cells)
    line(*["---"] * len(cells))


def shown(timing: Run | None) -> str:
    return f"{timing.seconds:.3g} s, {timing.megabytes:.0f} MB" if timing else ""
