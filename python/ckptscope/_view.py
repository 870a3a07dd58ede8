"""The viewer in a notebook: `ckptscope serve` in a process of its own, shown in a frame."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, ClassVar

from ._checkpoint import Checkpoint
from ._connection import PathLike
from ._errors import UnreachableError
from ._selection import names

if TYPE_CHECKING:
    from typing_extensions import Self


class Viewer:
    """A running viewer. It stops when it is closed, or when this process ends."""

    # Showing a viewer leaves no reference to it, and a cell that is run again should not start another.
    _running: ClassVar[dict[tuple[object, ...], Viewer]] = {}

    def __init__(self, arguments: list[str], proxy: str | None, height: int) -> None:
        command = [sys.executable, "-m", "ckptscope", "serve", "--json", "--embedded", *arguments]
        with tempfile.TemporaryFile() as said:
            # In a session of its own, it is spared the Ctrl-C that interrupts a cell.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=said, start_new_session=True
            )
            assert self._process.stdout
            with self._process.stdout as output:
                line = output.readline()
            if not line:
                self.close()
                said.seek(0)
                raise UnreachableError(said.read().decode().strip().removeprefix("error: "))
        started = json.loads(line)
        #: The link, with its token, for a browser on this machine or for `ckptscope.open`.
        self.url: str = started["url"]
        self.port: int = started["port"]
        self.height = height
        self._shown = self.url
        if proxy is not None:
            fragment = self.url.partition("#")[2]
            self._shown = f"{proxy.format(port=self.port)}?invitation={started['invitation']}#{fragment}"

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ckptscope.Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        link = escape(self._shown)
        return (
            f'<iframe src="{link}" title="ckptscope" allow="clipboard-write" '
            f'style="width: 100%; height: {int(self.height)}px; border: 1px solid #8884"></iframe>'
            f'<p><a href="{link}" target="_blank" rel="noopener">Open in a tab</a></p>'
        )


def view(
    path: Checkpoint | PathLike,
    *,
    height: int = 700,
    port: int = 0,
    proxy: str | None = None,
    allow_host: str | Iterable[str] | None = None,
) -> Viewer:
    """Serves the viewer for a folder, a prefix or a place in a store. As a cell's last value, it shows in the cell.

    `proxy` is where the browser reaches a port of this machine, as in "/proxy/{port}/". Under JupyterHub it is that of
    jupyter-server-proxy. Elsewhere the browser connects to `port` on its own machine.
    """
    if proxy is None and (prefix := os.environ.get("JUPYTERHUB_SERVICE_PREFIX")):
        proxy = prefix + "proxy/{port}/"
    place = path._connection.paths[0] if isinstance(path, Checkpoint) else os.fspath(path)
    place = place if "://" in place else os.path.join(os.getcwd(), os.path.expanduser(place))
    arguments = [f"--port={port}", *(f"--allow-host={host}" for host in names(allow_host)), "--", place]
    key = (os.getpid(), proxy, *arguments)
    viewer = Viewer._running.get(key)
    if viewer is None or viewer._process.poll() is not None:
        viewer = Viewer._running[key] = Viewer(arguments, proxy, height)
    viewer.height = height
    return viewer
