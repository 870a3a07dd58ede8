"""The package among threads, forks, signals and other processes."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import ckptscope
import fsspec
import numpy as np
import pyarrow as pa
import pytest
from answers import FIXTURES
from fsspec.implementations.local import LocalFileSystem

HASH_TABLES = FIXTURES / "deeprec-hash-table"


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False, timeout=120
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("filesystem", [None, LocalFileSystem()], ids=["disk", "fsspec"])
def test_a_fork_reads_on(large, filesystem):
    table = ckptscope.open(large, filesystem=filesystem)["emb"]
    total = table["values"].sum()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(table["values"].sum() != total)), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0 and table["values"].sum() == total


def test_a_pickle_is_the_same_step_anywhere(copied, monkeypatch, tmp_path):
    monkeypatch.chdir(copied.parent)
    users = ckptscope.open(copied.name)["user_id"]
    id = int(users["id"][0])
    (tmp_path / "names.csv").write_text(f"id,name\n{id},first\n")
    pickled = pickle.dumps(users.with_labels("names.csv"))
    monkeypatch.chdir("/")
    assert pickle.loads(pickle.dumps(pickle.loads(pickled).get(id)))["name"].tolist() == ["first"]
    for file in copied.glob("*.data-*"):
        file.write_bytes(bytes(file.stat().st_size))
    for stale in (users, pickle.loads(pickled)):
        with pytest.raises(ckptscope.ChangedError):
            stale.get(id)


def test_threads_share_a_handle(large):
    table = ckptscope.open(large)["emb"]
    ids, values = table["id"][:64], table["values"][:64]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda id: table.get(id)["values"][0], ids)), values)


class Held(LocalFileSystem):
    """Its data files are read only once it is let go. That takes Python, so a call that kept the GIL would hang."""

    cachable = False

    def __init__(self):
        super().__init__()
        self.free = threading.Event()
        self.free.set()
        self.reads = 0

    def cat_file(self, path, start=None, end=None):
        if not self.free.is_set() and self.reads == 0:
            os.kill(os.getpid(), signal.SIGINT)
        self.reads += not self.free.is_set()
        self.free.wait(60)
        return super().cat_file(path, start, end)


@pytest.mark.parametrize(
    "read", [lambda table: table.stats(), lambda table: table["values"], pa.table], ids=["query", "array", "stream"]
)
def test_ctrl_c_cancels(large, read):
    filesystem = Held()
    table = ckptscope.open(large, filesystem=filesystem)["emb"]
    filesystem.free.clear()
    with pytest.raises(KeyboardInterrupt):
        try:
            read(table)
        finally:
            time.sleep(0.01)
    filesystem.free.set()
    assert len(table["id"]) == 300_000


def test_a_file_system_of_fsspec(copied):
    memory = fsspec.filesystem("memory")
    memory.put(str(copied), "/runs/50% #1", recursive=True)
    for checkpoint in (
        ckptscope.open("runs/50% #1", filesystem=memory),
        ckptscope.open("memory://runs/50% #1/model.ckpt-1000"),
    ):
        assert checkpoint.check().sound and not ckptscope.diff(copied, checkpoint).differs
    users = checkpoint["user_id"]
    for path in memory.glob("/runs/*/*.data-*"):
        memory.rm_file(path)
    with pytest.raises(ckptscope.ChangedError):
        users["values"]
    with pytest.raises(ckptscope.NotFoundError):
        ckptscope.open("elsewhere", filesystem=memory)


def test_an_archive(copied, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "run"), "zip", copied)
    assert ckptscope.open("", filesystem=fsspec.filesystem("zip", fo=archive)).check()
    assert ckptscope.open(f"zip://model.ckpt-1000::{archive}").check()


def test_a_failure_to_read_is_no_finding(large):
    class Refusing(LocalFileSystem):
        def cat_file(self, path, start=None, end=None):
            if ".data-00001" in path:
                raise PermissionError("the ticket has expired")
            return super().cat_file(path, start, end)

    with pytest.raises(ckptscope.UnreachableError, match="data-00001.*the ticket has expired"):
        ckptscope.open(large, filesystem=Refusing()).check()


def test_only_numpy_is_needed_and_the_command_not_even_that():
    others = "tensorflow pandas pyarrow polars fsspec typing_extensions"
    code = "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()));"
    used = python(
        code + "import ckptscope; print(len(ckptscope.open(sys.argv[1])['user_id']['values']))",
        others,
        HASH_TABLES / "basic",
    )
    assert used.stdout == "80\n", used.stderr
    command = code + "from ckptscope.__main__ import main; sys.exit(main())"
    checked = python(command, others + " numpy", "check", HASH_TABLES / "flipped-bit")
    assert checked.returncode == 1 and "checksum" in checked.stdout, checked.stderr


def status(url, host=None):
    try:
        with urlopen(Request(url, headers={"Host": host} if host else {})) as answer:
            return answer.status
    except HTTPError as refusal:
        with refusal:
            return refusal.code


def test_the_viewer_keeps_its_guards(copied, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/me/")
    with ckptscope.view(copied) as viewer:
        assert ckptscope.view(copied) is viewer
        page, token = viewer.url.split("#token=")
        shown = viewer._repr_html_().split('"')[1]
        assert shown.startswith(f"/user/me/proxy/{viewer.port}/?invitation=")
        invitation = shown.partition("?")[2].partition("#")[0]
        assert [status(page), status(f"{page}~files/"), status(f"{page}~files/?access={token}")] == [200, 403, 200]
        assert [status(page, "hub.test"), status(f"{page}?invitation=0", "hub.test")] == [403, 403]
        assert [status(f"{page}?{invitation}", "hub.test"), status(page, "hub.test"), status(page, "other.test")] == [
            200,
            200,
            403,
        ]
        assert status(f"{page}~files/?{invitation}", "hub.test") == 403
        served = ckptscope.open(viewer.url)
        assert pa.table(served["user_id"]) == pa.table(ckptscope.open(copied)["user_id"])
        assert (
            not ckptscope.diff(served, copied).differs
            and not ckptscope.diff(served, ckptscope.open(viewer.url)).differs
        )
    with pytest.raises(ckptscope.Error, match="nowhere"):
        ckptscope.view(copied / "nowhere" / "at-all")


def test_the_viewer_ends_with_its_kernel(copied):
    page = python(
        "import ckptscope, os, sys; print(ckptscope.view(sys.argv[1]).url, flush=True); os._exit(0)", copied
    ).stdout
    assert page.startswith("http://127.0.0.1:")
    with pytest.raises(OSError):
        for _ in range(600):
            status(page.partition("#")[0])
            time.sleep(0.05)
