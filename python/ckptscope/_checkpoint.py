"""Opening a checkpoint, and the questions about all of it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _arrays, _display, _ids
from ._connection import Connection, Json, PathLike, to_json
from ._errors import BadRequestError, NotFoundError
from ._filesystem import locate
from ._records import CheckReport, GateReport, Record, Records, Reply
from ._selection import names
from ._table import Table, Tensor

if TYPE_CHECKING:
    from typing_extensions import Self

Item = TypeVar("Item", bound=Table)


def open(
    path: PathLike,
    *,
    step: int | str | None = None,
    filesystem: Any = None,
    vocabulary: PathLike | None = None,
    key_type: str | None = None,
    value_type: str | None = None,
    memory: int | None = None,
    temp_dir: PathLike | None = None,
) -> Checkpoint:
    """Opens the checkpoint that `path` means: a prefix, any of its files, or a folder, whose newest it then is.

    Args:
        path: On disk, or a URL, a key in a store, or a link that `ckptscope serve` printed.
        step: Another checkpoint there, by its training step or its label.
        filesystem: An fsspec file system that holds `path`.
        vocabulary: A SavedModel whose graph ties the matrices to their inputs.
        key_type, value_type: The types of TFRA side files, where nothing states them.
        memory: The megabytes that a job may hold.
        temp_dir: Where a job spills what does not fit.
    """
    if memory is not None and memory < 1:
        raise BadRequestError(f"expected memory in megabytes, from 1 up, found {memory}")
    places = [locate(place, filesystem) for place in (path, vocabulary) if place is not None]
    mounts = {prefix: mount for _, some in places for prefix, mount in some.items()}
    folder = None if temp_dir is None else os.path.abspath(temp_dir)
    connection = Connection([name for name, _ in places], mounts, memory, folder)
    client = connection.client
    number, label = (int(str(step)), None) if str(step).isdecimal() else (None, None if step is None else str(step))
    at, before, notes = client.choose(client.paths[0], number, label)
    settings: Json = {}
    if key_type or value_type:
        settings["types"] = [{"key": key_type, "value": value_type}]
    if vocabulary is not None:
        settings["model"] = json.loads(client.choose(client.paths[1], None, None)[0])
    earlier = None if before is None else json.loads(before) | settings
    return Checkpoint(connection, json.loads(at) | settings, earlier, notes)


def checkpoints(path: PathLike, *, filesystem: Any = None) -> Records:
    """The checkpoints in or around `path`, the newest first, with those marked that their files' sizes prove broken."""
    name, mounts = locate(path, filesystem)
    connection = Connection([name], mounts)
    return Records(connection.ask("GlanceAtSteps", {"path": connection.client.paths[0]}).checkpoints)


class Items(Mapping[str, Item], Generic[Item]):
    """Tables or tensors by their stored names. A layer's name, or whole parts of a name, find one too."""

    def __init__(self, checkpoint: Checkpoint, listed: Records, make: Callable[[Connection, Json, Record], Item]):
        self._checkpoint = checkpoint
        self._listed = {about.name: about for about in listed}
        self._make = make

    def __getitem__(self, name: str) -> Item:
        stored = name if name in self._listed else self._checkpoint[name].name
        if stored not in self._listed:
            raise NotFoundError(f"{name} is {self._checkpoint[name]!r}")
        return self._make(self._checkpoint._connection, self._checkpoint._at, self._listed[stored])

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def _records(self) -> Records:
        shown = ("name", "alias", "family", "kind", "dtype", "shape", "rows", "columns", "bytes")
        return Records(Record({name: one[name] for name in shown if name in one}) for one in self._listed.values())

    def to_pandas(self) -> Any:
        return self._records().to_pandas()

    def __repr__(self) -> str:
        return _display.text(list(self))

    def _repr_html_(self) -> str:
        return self._records()._repr_html_()


class Checkpoint:
    """One version of a checkpoint. Once its files are rewritten, calls raise `ChangedError`.

    It may be shared by threads, pickled, and used after a fork. It holds no file open between calls.
    """

    def __init__(self, connection: Connection, at: Json, before: Json | None, notes: list[str]) -> None:
        self._connection = connection
        self._at = at
        self._before = before
        self._notes = notes
        #: What it is called.
        self.label: str = at["label"]

    @cached_property
    def about(self) -> Reply:
        """What `ckptscope ls` says of it."""
        listing, notes = self._connection.ask_for_parts("List", {"at": self._at})
        return Reply(listing, self._notes + notes)

    @property
    def step(self) -> int | None:
        """Its training step, if it has one."""
        step: int | None = self.about.step
        return step

    @cached_property
    def tables(self) -> Items[Table]:
        return Items(self, self.about.tables, Table)

    @cached_property
    def tensors(self) -> Items[Tensor]:
        return Items(self, self.about.tensors, Tensor)

    def __getitem__(self, name: str) -> Any:
        """The `Table` or `Tensor` with this name, or with whole parts of its name that fit no other."""
        if not isinstance(name, str):
            raise TypeError(f"expected the name of a table or tensor, found {name!r}")
        listing = self._connection.ask("List", {"at": self._at, "name": name})
        if listing.tables:
            return Table(self._connection, self._at, listing.tables[0])
        return Tensor(self._connection, self._at, listing.tensors[0])

    def __contains__(self, name: str) -> bool:
        return name in self.tables or name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter([*self.tables, *self.tensors])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def sparse(self, name: str) -> Record:
        """The `indices`, `values` and `shape` of a sparse tensor."""
        query = {"tensor": {"at": self._at, "name": name}, "is_preview": False, "indices_first": False}
        if name not in (sparse.name for sparse in self.about.sparse):
            raise NotFoundError(f"{name} is not among the sparse tensors {_display.text(self.about.sparse)}")
        columns, shape = self._connection.client.show(to_json(query))
        values, indices = (_arrays.to_array(columns.take(at), len(columns), as_text=False) for at in (0, 1))
        return Record(indices=indices, values=values, shape=tuple(shape))

    def find(self, ids: _ids.Ids) -> Reply:
        """Which tables have each id. It is sought as a number among integers, and as text among strings."""
        texts = [id.decode() if isinstance(id, bytes) else id for id in _ids.flatten(ids)]
        arguments = [id if isinstance(id, str) else str(_ids.one(id)["Int"]) for id in texts]
        return self._connection.ask("Find", {"at": self._at, "ids": _ids.query([]) | {"arguments": arguments}})

    def check(self, *, checksums_only: bool = False, ignore: str | Iterable[str] | None = None) -> CheckReport:
        """Reads all of it, and says whether it is sound. `ignore` takes names with * and ?."""
        query = {"at": self._at, "checksums_only": checksums_only, "again": True, "ignored": names(ignore)}
        return CheckReport(*self._connection.ask_for_parts("Check", query))

    def check_run(
        self, *, checksums_only: bool = False, strict: bool = False, ignore: str | Iterable[str] | None = None
    ) -> Reply:
        """Checks every step of its run, and names the last sound one."""
        query = {"at": self._at, "checksums_only": checksums_only, "strict": strict, "ignored": names(ignore)}
        return self._connection.ask("CheckRun", query)

    def gate(
        self,
        against: Checkpoint | PathLike,
        *,
        max_removed: float | None = None,
        max_added: float | None = None,
        max_drift: float | None = None,
        max_scale: float | None = None,
        ignore: str | Iterable[str] | None = None,
    ) -> GateReport:
        """Whether it has stayed `within_limits` since an earlier checkpoint. Call `check` as well."""
        connection, sides = beside(against, self)
        if sides[0]["version"] == sides[1]["version"]:
            raise BadRequestError(f"against is {self.label} itself. Name an earlier checkpoint")
        limits = {"removed": max_removed, "added": max_added, "drift": max_drift, "scale": max_scale}
        return GateReport(
            *connection.ask_for_parts("Gate", {"sides": sides, "limits": limits, "ignored": names(ignore)})
        )

    def restore_into(self, model: Checkpoint | PathLike, *, ignore: str | Iterable[str] | None = None) -> Reply:
        """Foretells a restore into a model: a .meta file, a SavedModel, or a checkpoint that it has written."""
        if isinstance(model, Checkpoint):
            connection, (theirs, at) = beside(model, self)
            given: Json = {"Checkpoint": theirs}
        else:
            name, mounts = locate(model, None)
            connection = self._connection.joined(Connection([name], mounts))
            at, given = connection.adopt(self._at, self._connection), {"Path": connection.client.paths[-1]}
        return connection.ask("RestoreInto", {"at": at, "model": given, "ignored": names(ignore)})

    def stats(self) -> Reply:
        """Exact statistics of every table and weight."""
        return self._connection.ask("AllStatistics", self._at)

    def trend(self, name: str | None = None) -> Reply:
        """Each embedding, or the one with this name, at each step of its run."""
        return self._connection.ask("Trend", {"at": self._at, "name": name})

    def tree(self) -> Reply:
        """Its objects, slots and graphs."""
        return self._connection.ask("ObjectTree", self._at)

    def files(self, *, entries: bool = False) -> Reply:
        """What lies where in its files, or the index's `entries` as they are stored."""
        return self._connection.ask("IndexEntries" if entries else "FileMaps", self._at)

    def export(self, path: PathLike, *, format: str | None = None, salvage: bool = False, force: bool = False) -> Reply:
        """Writes every weight: to one .npz or .safetensors file, or to a folder in which tables have this `format`."""
        return self._connection.write("ExportWeights", {"at": self._at, "salvage": salvage}, path, format, force)

    def __repr__(self) -> str:
        return f"<ckptscope.Checkpoint {self.label!r}>"

    def _repr_html_(self) -> str:
        fields = {
            "checkpoint": self.label,
            "step": self.step,
            "tables": self.tables._records(),
            "tensors": self.tensors._records(),
            "findings": self.about.findings,
            "notes": self.about.notes,
        }
        return _display.fields_html({name: value for name, value in fields.items() if value not in (None, [])})


def beside(old: Checkpoint | PathLike, new: Checkpoint | PathLike) -> tuple[Connection, list[Json]]:
    """One connection for two checkpoints, and what it calls them. It has the memory and folder of the `new` one."""
    sides = [side if isinstance(side, Checkpoint) else open(side) for side in (old, new)]
    connection = sides[1]._connection.joined(sides[0]._connection)
    return connection, [connection.adopt(side._at, side._connection) for side in sides]
