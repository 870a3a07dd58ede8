"""Times the command, the page and the peers side by side, and prints Markdown. See docs/performance.md."""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import growth
from measure import BINARY, HERE, Run, evict, files_in, heading, in_browser, line, read, run, shown, write

USUAL = "--rows 10000000 --dim 16 --partitions 8"
NARROW = "--dim 1 --no-slots --partitions 8 --rows"
# Later options replace those of the usual input.
WIDE = {
    "EmbeddingVariable": "--family embedding-variable --rows 8000000",
    "TFRA": "--family tfra",
    "TFRA side files": "--family tfra-side-files",
    "lookup table": "--family lookup-table --dim 48",
    "width 8, float16": "--dim 8 --dtype float16",
    "width 512": "--dim 512 --rows 300000",
    "string keys": "--family tfra --string-keys --rows 4000000",
    "1 partition": "--partitions 1",
    "1,000 partitions": "--partitions 1000",
    "90% in one partition": "--skew 90",
    "2,000 tables": "--tables 2000 --rows 1000 --partitions 4",
    "500,000 entries": "--tables 25000 --rows 16 --partitions 4",
    "4 GB dense": "--family dense --rows 1000000 --dim 1000 --partitions 1 --no-slots",
    "tiny": "--rows 100",
    "10 million, width 1": f"{NARROW} 10000000",
    "100 million, width 1": f"{NARROW} 100000000",
    "HTTP": "--rows 2000000",
}
LATENCY_MS = 20


class Input:
    """Two steps of a made-up checkpoint, with some of its ids."""

    def __init__(self, scratch: Path, options: str, repeats: int, url: str = "") -> None:
        self.folder, self.ids_file, self.output = scratch / "input", scratch / "ids.txt", scratch / "out.parquet"
        self.repeats, self.url = repeats, url
        self.columns = [] if "dense" in options else ["--columns", "values"]
        # These are not spread over servers by id.
        self.skipped = {"what_if"} if "dense" in options or "lookup-table" in options else set()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.table = self.make(options)
        os.sync()
        self.place = url or f"{self.folder}/"
        self.old, self.new = (f"{self.place}model.ckpt-{step}" for step in (1000, 2000))
        # The top rows of one dimension lie all over the table.
        top = run(BINARY, "rows", self.old, self.table, "--by", "values[0]", "--top", "10000", "--json")
        self.ids = [row["id"] for row in json.loads(top.output)["rows"]]
        self.ids_file.write_text("\n".join(self.ids))

    def make(self, options: str) -> str:
        """Writes both steps, and gives the table's name."""
        for step in ([], ["--churn"]):
            run(BINARY, "synth", self.folder, *f"{USUAL} {options}".split(), *step)
        return "emb_0" if "--tables" in options else "emb"

    def files(self, pattern: str = "") -> list[Path]:
        return [path for path in files_in(self.folder) if pattern in str(path)]

    def median(self, measure: Callable[[], Run]) -> Run:
        runs = []
        for _ in range(self.repeats):
            self.output.unlink(missing_ok=True)
            read(self.files())
            runs.append(measure())
        self.output.unlink(missing_ok=True)
        return Run(statistics.median(one.seconds for one in runs), max(one.megabytes for one in runs), runs[0].output)

    def command(self, job: str) -> Run | None:
        if job == "heatmap" or job in self.skipped:
            return None
        table = [self.old, self.table]
        arguments = {
            "open": ["ls", self.old],
            "one_id": ["get", *table, "--", self.ids[0]],
            "many_ids": ["get", *table, "--ids-file", str(self.ids_file)],
            "verify": ["check", self.old, "--checksums-only"],
            "check": ["check", self.old],
            "statistics": ["stats", *table],
            "neighbours": ["similar", *table, self.ids[0]],
            "map": ["map", *table],
            "find": ["find", self.old, "--", self.ids[0]],
            "filter": ["rows", *table, "--where", "values[0] > 0", "--limit", "100"],
            "what_if": ["what-if", *table, "--servers", "8"],
            "history": ["history", self.place, self.table, "--", self.ids[0]],
            "diff": ["diff", self.old, self.new, self.table, *self.columns],
            "text": ["export", *table, "--format", "csv", "--part", "1/10", "-o", str(self.output)],
            "export": ["export", *table, "-o", str(self.output)],
        }[job]
        return self.median(lambda: run(BINARY, "--json", *arguments))

    def script(self, name: str, job: str, given: Path) -> Run:
        read(self.files())
        ran = run(sys.executable, "-B", HERE / name, job, self.folder, given, self.output)
        return Run(json.loads(ran.output)["seconds"], ran.megabytes, ran.output)

    def peer(self, job: str) -> Run:
        return self.script("peer.py", job, self.ids_file)

    def mapped_peer(self, job: str) -> Run:
        listings = [json.loads(run(BINARY, "--json", "ls", step, self.table).output) for step in (self.old, self.new)]
        layout = self.ids_file.with_name("layout.json")
        layout.write_text(json.dumps([listing["tables"][0]["partitions"] for listing in listings]))
        return self.script("mapped.py", job, layout)

    def page(self, jobs: list[str], serve: bool = False) -> dict[str, Any]:
        netron = importlib.util.find_spec("netron")
        plan = {"folder": str(self.folder), "table": self.table, "ids": self.ids, "repeats": self.repeats}
        # Plain HTTP has no listing, so the page knows of one step only.
        skipped = self.skipped | ({"diff", "history"} if self.url else set())
        plan["jobs"] = [job for job in jobs if job not in skipped]
        plan["url"] = self.url
        plan["serve"] = serve
        plan["netron"] = str(Path(netron.origin).parent) if netron and netron.origin else ""
        return in_browser(plan)


# What the command's JSON must agree with the peer on.
ANSWERS: dict[str, Callable[[Any], object]] = {
    "one_id": lambda got: got["rows"][0]["columns"]["Adam_1"],
    "many_ids": lambda got: sum(row["status"] == "found" for row in got["rows"]),
    "verify": lambda got: len(got["problems"]),
    "statistics": lambda got: [column["max"] for column in got["columns"]],
    "neighbours": lambda got: got["rows"][0]["id"],
    "diff": lambda got: [got["tables"][0][count] for count in ("added", "removed", "changed")],
    "export": lambda got: got["rows"],
}
JOBS = ["open", *ANSWERS, "check", "map", "find", "filter", "what_if", "history", "heatmap", "text"]
MAPPED_JOBS = ["statistics", "diff", "export"]
SERVED_JOBS = ["one_id", "statistics", "check", "neighbours", "diff"]
PAGE_EXTRAS = ["next_id", "cold_open", "read_limit", "write_limit", "scroll", "cancel"]


@contextmanager
def served(folder: Path) -> Iterator[str]:
    command = ["node", str(HERE / "server.js"), str(folder), str(LATENCY_MS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def in_page(page: dict[str, Any], job: str) -> Run | None:
    return Run(page[job]["seconds"], page[job]["megabytes"]) if job in page else None


def require_same_answer(job: str, command: Run, peer: Run) -> None:
    answers = ANSWERS[job](json.loads(command.output)), json.loads(peer.output)["answer"]
    assert answers[0] == answers[1], (job, answers)


def cold_cache(data: Input, files: list[Path]) -> None:
    def cold(measure: Callable[[], Run]) -> float:
        seconds = []
        for _ in range(data.repeats):
            evict(data.files())
            seconds.append(measure().seconds)
        return statistics.median(seconds)

    disk, check = cold(lambda: run("cat", *files, keep_output=False)), cold(lambda: run(BINARY, "check", data.old))
    print(f"Cold cache: reading in order {disk:.3g} s, a full check {check:.3g} s, {disk / check:.0%} of that rate.")


def usual(data: Input, jobs: list[str], with_page: bool) -> None:
    page = data.page([*jobs, "netron", *PAGE_EXTRAS]) if with_page else {}
    heading("Job", "Peer", "Command", "Ratio", "Page", "Ratio", "Longest page task")
    for job in jobs:
        ours = [data.command(job), in_page(page, job)]
        peer = data.peer(job) if job in ANSWERS else in_page(page, "netron") if job == "open" else None
        if job in ANSWERS and peer and ours[0]:
            require_same_answer(job, ours[0], peer)
        ratios = [f"{peer.seconds / timing.seconds:.3g}x" if peer and timing else "" for timing in ours]
        longest = f"{page[job]['longest']:.0f} ms" if page.get(job, {}).get("longest") else "under 50 ms" * with_page
        line(job, shown(peer), shown(ours[0]), ratios[0], shown(ours[1]), ratios[1], longest)
    heading("Job", "Memory-mapped peer", "Command", "Ratio")
    for job in [job for job in jobs if job in MAPPED_JOBS]:
        peer = data.mapped_peer(job)
        if command := data.command(job):
            require_same_answer(job, command, peer)
            line(job, shown(peer), shown(command), f"{peer.seconds / command.seconds:.3g}x")
    first = data.files("ckpt-1000.data")
    size = sum(path.stat().st_size for path in first)
    print(f"\nNative read: {data.median(lambda: read(first)).seconds:.3g} s.")
    print(f"Native write: {data.median(lambda: write(data.output, size)).seconds:.3g} s.")
    cold_cache(data, first)
    for name in [name for name in (*PAGE_EXTRAS, "start") if name in page]:
        print(f"Page {name}: {json.dumps(page[name])}")


def through_serve(data: Input, jobs: list[str]) -> None:
    jobs = [job for job in jobs if job in SERVED_JOBS]
    page = data.page(jobs, serve=True)
    heading("Job", "Command", "Page through `serve`", "Moved, with the page itself")
    for job in jobs:
        line(job, shown(data.command(job)), shown(in_page(page, job)), f"{page[job]['moved'] / 1e6:.2f} MB")


def wide(scratch: Path, names: list[str], jobs: list[str], with_page: bool) -> None:
    heading("Input", "", *jobs, "Task over 50 ms")
    with served(scratch) as url:
        for name in names:
            data = Input(scratch, WIDE[name], 1, f"{url}input/" if name == "HTTP" else "")
            line(name, "command", *(shown(data.command(job)) for job in jobs), "")
            if with_page:
                page = data.page(jobs)
                longest = max(page.get(job, {}).get("longest", 0) for job in jobs)
                line("", "page", *(shown(in_page(page, job)) for job in jobs), f"{longest:.0f} ms" if longest else "")
            if with_page and name == "HTTP":
                untraced = json.loads(run("node", HERE / "untraced.js", data.old, data.table).output)
                print(f"\nStatistics over HTTP with no tracing: {untraced['megabytes']:.0f} MB.")


class TorchInput(Input):
    """The usual input as one of the PyTorch stacks saves it. TORCH_PYTHON names a Python that has torch."""

    def make(self, options: str) -> str:
        self.kind = options
        self.torch("write", "10000000")
        return "emb" if options == "recis" else "ec._embedding_module.embeddings.emb"

    def torch(self, job: str, number: str) -> Run:
        return run(os.environ["TORCH_PYTHON"], "-B", HERE / "torch_peer.py", job, self.kind, self.folder, number)

    def peer(self, job: str) -> Run:
        ran = self.torch(job, self.ids[0])
        return Run(json.loads(ran.output)["seconds"], ran.megabytes, ran.output)


STACKS = {"rows": "TorchRec, row-wise", "columns": "TorchRec, column-wise", "zch": "TorchRec, ZCH", "recis": "RecIS"}
STACK_JOBS = ["open", "one_id", "verify", "check", "statistics", "neighbours", "filter", "diff", "export"]


def stacks(scratch: Path, kinds: list[str], repeats: int, with_page: bool) -> None:
    """Times the PyTorch stacks, with each time over that for a DeepRec table of as many rows."""

    def cell(ours: Run | None, theirs: Run | None) -> str:
        return f"{shown(ours)}, {ours.seconds / theirs.seconds:.2f}" if ours and theirs else ""

    def page_runs(data: Input) -> list[Run | None]:
        page = data.page(STACK_JOBS[1:-1])
        return [in_page(page, job) for job in STACK_JOBS]

    heading("Input", "", *STACK_JOBS)
    (scratch / "deeprec").mkdir()
    deeprec = Input(scratch / "deeprec", "", repeats)
    deeprec_in_page = page_runs(deeprec) if with_page else []
    for kind in kinds:
        data = TorchInput(scratch, kind, repeats)
        # The machine's speed drifts, so each job is timed on the two in turn.
        commands = {job: (data.command(job), deeprec.command(job)) for job in STACK_JOBS}
        line(STACKS[kind], "command", *(cell(*pair) for pair in commands.values()))
        if with_page:
            line(STACKS[kind], "page", *map(cell, page_runs(data), deeprec_in_page))
        peers = {job: data.peer(job) for job in ("one_id", "statistics")}
        found = commands["one_id"][0]
        assert (
            found
            and json.loads(found.output)["rows"][0]["columns"]["values"] == json.loads(peers["one_id"].output)["answer"]
        )
        line(STACKS[kind], "peer", *(shown(peers.get(job)) for job in STACK_JOBS))


RUN_STEPS = 10
RUN_INPUTS = {
    "usual": "--rows 4000000",
    "no slots": "--rows 4000000 --no-slots",
    "a matrix": "--family dense --rows 2000000 --dim 64",
    "2,000 tables": WIDE["2,000 tables"],
}


def whole_runs(scratch: Path, repeats: int, with_page: bool) -> None:
    """Times a run against the check and the diff of one step. Its steps are two, taken in turn."""
    heading("Input", "Check", "`--all-steps`", "Per step", "Diff", "`trend`", "Per step", "Gate", "Page: Run view")
    for name, options in RUN_INPUTS.items():
        data = Input(scratch, options, repeats)

        def timing(*arguments: str, data: Input = data) -> Run:
            return data.median(lambda: run(BINARY, "--json", *arguments))

        for step in range(3, RUN_STEPS + 1):
            for path in data.files(f"ckpt-{2 - step % 2}000."):
                os.link(path, path.with_name(f"model.ckpt-{step}000{path.suffix}"))
        pairs = [
            (timing("check", data.new), timing("check", data.place, "--all-steps")),
            (timing("diff", data.old, data.new), timing("trend", data.place)),
        ]
        cells = [
            cell
            for one, whole in pairs
            for cell in (shown(one), shown(whole), f"{whole.seconds / RUN_STEPS / one.seconds:.2f}")
        ]
        page = in_page(data.page(["run"]), "run") if with_page else None
        line(name, *cells, shown(timing("check", data.new, "--against", data.old)), shown(page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", nargs="*", choices=WIDE, help="other inputs, with no peers (default: all of them)")
    parser.add_argument("--serve", action="store_true", help="the page through `serve` and a link of 100 Mbit/s")
    parser.add_argument("--run", action="store_true", help="a run of ten steps, against one check and one diff")
    parser.add_argument("--python", action="store_true", help="the Python package, against TensorFlow's reader")
    parser.add_argument("--pytorch", nargs="*", choices=STACKS, help="the PyTorch stacks, against DeepRec and torch")
    parser.add_argument(
        "--growth", nargs="*", type=int, metavar="MILLIONS", help="only how the work grows, at so many million ids"
    )
    parser.add_argument("--shapes", nargs="+", default=[""], help="with --growth, the rows whose names contain these")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-page", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ckptscope-bench-") as scratch:
        if options.serve:
            through_serve(Input(Path(scratch), "", options.repeats), options.jobs)
        elif options.python:
            importlib.import_module("package").table(Path(scratch), USUAL, options.repeats)
        elif options.pytorch is not None:
            stacks(Path(scratch), options.pytorch or list(STACKS), options.repeats, not options.no_page)
        elif options.run:
            whole_runs(Path(scratch), options.repeats, not options.no_page)
        elif options.growth is not None:
            growth.tables(Path(scratch), options.growth or growth.MILLIONS, options.shapes, not options.no_page)
        elif options.wide is None:
            data = Input(Path(scratch), "", options.repeats)
            usual(data, options.jobs, not options.no_page)
            growth.long_lists(Path(scratch), data.old)
            growth.tables(Path(scratch), growth.MILLIONS, options.shapes, not options.no_page)
        else:
            wide(Path(scratch), options.wide or list(WIDE), options.jobs, not options.no_page)


main()
