"""A line to an engine that survives `fork` and `pickle`."""

from __future__ import annotations

import json
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _display, _native
from ._errors import BadRequestError, ChangedError
from ._filesystem import Mount
from ._records import Record, Reply, as_records

PathLike: TypeAlias = str | os.PathLike[str]
# A query, or a part of one, with the fields of its Rust type.
Json: TypeAlias = dict[str, Any]

MEGABYTE = 1_000_000


def to_json(query: object) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"{value!r} does not fit as an argument")

    return json.dumps(query, default=plain)


@dataclass
class Connection:
    """All that it takes to start the engine again. The engine itself only remembers what can be worked out anew."""

    paths: list[str]
    mounts: dict[str, Mount]
    memory: int | None = None
    temp_dir: str | None = None
    attached: list[Json] = field(default_factory=list)
    _told: set[str] = field(default_factory=set, repr=False)
    _started: tuple[int, _native.Client] | None = field(default=None, repr=False)

    @property
    def client(self) -> _native.Client:
        # Threads do not survive a fork.
        if self._started is None or self._started[0] != os.getpid():
            client = _native.Client(self.paths, self.memory and self.memory * MEGABYTE, self.temp_dir, self.mounts)
            for file in self.attached:
                client.ask("Attach", to_json(file))
            self._started = (os.getpid(), client)
        return self._started[1]

    def __getstate__(self) -> Json:
        return {**vars(self), "_started": None}

    def ask(self, name: str, query: object) -> Reply:
        return Reply(*self.ask_for_parts(name, query))

    def ask_for_parts(self, name: str, query: object) -> tuple[Record, list[str]]:
        """The reply's fields, and the engine's notes."""
        reply, notes = self.client.ask(name, to_json(query))
        return as_records(json.loads(reply)), notes

    def write(self, name: str, query: Json, path: PathLike, format: str | None, force: bool) -> Reply:
        reply, notes = self.client.write(name, to_json(query), os.path.expanduser(path), format, force)
        return Reply(as_records(json.loads(reply)), notes)

    def tell(self, notes: list[str]) -> None:
        """Logs, once each, the notes on a result that has no place for them, as the command prints them."""
        for note in notes:
            if note not in self._told:
                self._told.add(note)
                logging.getLogger("ckptscope").warning("%s", _display.text(note))

    def attach(self, path: PathLike) -> Json:
        """Gives the engine a text file, and says what queries call it."""
        try:
            file = {"name": Path(path).name, "text": Path(path).expanduser().read_bytes().decode()}
        except UnicodeDecodeError:
            raise BadRequestError(f"{path}: it is not UTF-8 text. Save it as CSV UTF-8") from None
        attachment, _ = self.ask_for_parts("Attach", file)
        if file not in self.attached:
            self.attached.append(file)
        return attachment

    def joined(self, other: Connection) -> Connection:
        """A connection that reaches the checkpoints of both."""
        if other is self:
            return self
        for prefix, mount in other.mounts.items():
            if self.mounts.get(prefix, mount).filesystem != mount.filesystem:
                raise BadRequestError(f"two file systems share {prefix}. Open both checkpoints with the same one")
        return replace(
            self,
            paths=self.paths + other.paths,
            mounts=self.mounts | other.mounts,
            attached=self.attached + other.attached,
            _started=None,
        )

    def adopt(self, at: Json, origin: Connection) -> Json:
        """What this connection calls the checkpoint that `origin` calls `at`. The name of a link can differ."""
        path = self.client.paths[self.paths.index(origin.paths[origin.client.paths.index(at["path"])])]
        version = at["version"]
        if self.client.is_remote != origin.client.is_remote:
            # A server and a reader of its bytes tell versions apart in different ways.
            version = self._version(path, at["label"])
            if origin._version(at["path"], at["label"]) != at["version"]:
                raise ChangedError(f"{at['label']} was changed while it was open. Open it again")
        return {**at, "path": path, "version": version, "model": at["model"] and self.adopt(at["model"], origin)}

    def _version(self, path: str, label: str) -> int:
        return int(json.loads(self.client.choose(path, None, label)[0])["version"])
