"""An fsspec file system, as the engine lists and reads one."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from . import _native

# The fields in which file systems tell one version of a file from another, the surest first.
VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "modificationTime", "LastModified", "last_modified", "created")


# What the engine calls the top folder, since a URL cannot end at its scheme.
ROOT = "./"


@dataclass
class Mount:
    """Its paths are the file system's own, with no protocol. The engine calls it from several threads."""

    filesystem: Any

    def _own(self, path: str) -> str:
        return self.filesystem.root_marker + path.removeprefix(ROOT) if path.startswith(ROOT) else path

    def list_folder(self, folder: str) -> list[tuple[str, int | None, str]]:
        """Each entry's name, size and version. A subfolder has no size."""
        folder = self._own(folder)
        self.filesystem.invalidate_cache(folder)
        try:
            entries = self.filesystem.ls(folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return []
        listed = []
        for entry in entries:
            path = entry["name"].rstrip("/")
            # Listing a file gives that file.
            if path.strip("/") != folder.strip("/"):
                is_known = entry["type"] == "directory" or entry["type"] == "file" and entry["size"] is not None
                about = entry if is_known and not entry.get("islink") else self.filesystem.info(path)
                size = None if about["type"] == "directory" else about["size"]
                listed.append((path.rpartition("/")[2], size, _version(about)))
        return listed

    def read(self, path: str, start: int, end: int) -> tuple[bytes, int, str] | None:
        """A range of a file, then the size and version that the file has once it is read. None if it is gone."""
        path = self._own(path)
        try:
            data = self.filesystem.cat_file(path, start=start, end=end)
            self.filesystem.invalidate_cache(path)
            about = self.filesystem.info(path)
        except FileNotFoundError:
            return None
        return bytes(data), about["size"], _version(about)


def _version(about: dict[str, Any]) -> str:
    value = next((about[name] for name in VERSION_FIELDS if about.get(name) is not None), "")
    # One file system gives a time as a number in a listing, and as a date elsewhere.
    return str(value.timestamp() if isinstance(value, datetime) else value)


def locate(given: str | os.PathLike[str], filesystem: Any) -> tuple[str, dict[str, Mount]]:
    """What the engine calls `given`, and the file system that it needs for that."""
    path = os.fspath(given)
    if filesystem is None:
        if "://" not in path:
            # Another process, or this one later, may have another working folder.
            return os.path.join(os.getcwd(), os.path.expanduser(path)), {}
        if _native.reads_by_itself(path):
            return path, {}
        try:
            import fsspec

            filesystem, path = fsspec.core.url_to_fs(path.removeprefix("fsspec+"))
        except (ImportError, ValueError):
            # The engine says which URLs it reads.
            return path, {}
    if not hasattr(filesystem, "_strip_protocol"):
        raise TypeError(f"expected an fsspec file system, found {filesystem!r}. ArrowFSWrapper makes one of pyarrow's")
    protocol = filesystem.protocol if isinstance(filesystem.protocol, str) else filesystem.protocol[0]
    prefix = f"fsspec+{protocol}://"
    own = filesystem._strip_protocol(path)
    return prefix + (own if own.strip("/") else ROOT), {prefix: Mount(filesystem)}
