"""Tables, and tensors, which are tables too."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _display, _ids
from ._connection import Connection, Json, PathLike, to_json
from ._errors import BadRequestError
from ._records import Record, Reply
from ._rows import Rows
from ._selection import Selection, names

if TYPE_CHECKING:
    from typing_extensions import Self

Index: TypeAlias = SupportsIndex | slice | EllipsisType

# How many rows a ranking has, unless the user says.
USUAL_COUNT = 20
PREVIEW_ROWS = 5


def criteria(where: str | Iterable[str] | None, search: str = "", **more: Any) -> Json:
    fields = {"filter": " and ".join(names(where)), "search": search, "with_slots": False, "with_copies": False}
    return {"Matching": fields | more}


class Table(Selection):
    """A table of rows by id. As a `Selection` it stands for all of its rows."""

    def __init__(self, connection: Connection, at: Json, about: Record) -> None:
        super().__init__(connection, {"at": at, "name": about.name, "filtered": False, "keyed_by": "Model"})
        #: Its stored name.
        self.name: str = about.name
        #: What `ckptscope ls` says of it: its types, partitions and routing.
        self.about = about

    def get(self, ids: _ids.Ids, *, features: bool = False, salvage: bool = False) -> Rows:
        """The rows of `ids`, in their order. For a matrix that is tied to an input, ids are that input's values.

        With `features`, strings are hashed as the table's feature column does. If damage hides any row this raises
        `DamagedError`, unless `salvage` is set: the status of those ids is then `unknown`.
        """
        flat = _ids.flatten(ids)
        if len(flat) == 0:
            return self._head(0, salvage)
        array = flat if isinstance(flat, np.ndarray) else None
        given = _ids.query(flat if array is None else [], features)
        query = {"table": self._table, "set": {"Ids": given}, "range": {"start": 0, "end": len(flat)}}
        return Rows(self._connection, query, array, salvage)

    def __contains__(self, id: _ids.Id) -> bool:
        return bool(self.get([id]).found[0])

    def head(self, count: int = PREVIEW_ROWS, *, salvage: bool = False) -> Rows:
        """The first rows, in stored order."""
        return self._head(count, salvage)

    def rows(
        self,
        where: str | Iterable[str] | None = None,
        *,
        columns: str | Iterable[str] | None = None,
        top: int | None = None,
        by: str | None = None,
        ascending: bool = False,
        search: str = "",
        copies: bool = False,
        filtered: bool = False,
    ) -> Selection:
        """The rows that meet conditions such as "norm > 5", or the `top` ones `by` a measure, as `ckptscope rows`."""
        ranking = None
        if top is not None or by is not None or ascending:
            measure = by or ("frequency" if filtered else "norm")
            order = "Smallest" if ascending else "Largest"
            ranking = {"by": {order: measure}, "count": USUAL_COUNT if top is None else top}
        is_all = not (names(where) or ranking or search or copies)
        rows = "All" if is_all else criteria(where, search, ranking=ranking, with_copies=copies)
        return Selection(self._connection, self._table | {"filtered": filtered}, rows).select(columns)

    def similar(
        self,
        id: _ids.Id,
        top: int = 10,
        *,
        metric: Literal["cosine", "dot", "distance"] = "cosine",
        where: str | Iterable[str] | None = None,
        search: str = "",
        among: Table | None = None,
        features: bool = False,
    ) -> Selection:
        """The exact nearest neighbours of `id`, here or `among` another table of the same checkpoint."""
        if among is not None and among._table["at"]["version"] != self._table["at"]["version"]:
            raise BadRequestError(f"{among.name} is of another checkpoint than {self.name}")
        [parsed] = self._connection.client.parse_ids(to_json([self._table, _ids.query([id], features)]))
        ranking = {"by": {"Nearest": [_ids.one(parsed), metric.capitalize()]}, "count": top}
        origin = None if among is None else [self.name, self._table["keyed_by"]]
        sought = self if among is None else among
        return Selection(sought._connection, sought._table, criteria(where, search, ranking=ranking, origin=origin))

    def stats(self, columns: str | Iterable[str] | None = None) -> Reply:
        """Exact statistics of each column."""
        return self._connection.ask("Statistics", {"table": self._table, "columns": names(columns)})

    def history(
        self, ids: _ids.Ids | None = None, *, where: str | Iterable[str] | None = None, features: bool = False
    ) -> Reply:
        """What became of `ids`, or of the rows that meet conditions at this step, at each step of the run."""
        if (ids is None) == (where is None):
            raise BadRequestError("give either ids or where")
        rows = criteria(where) if ids is None else {"Ids": _ids.query(ids, features)}
        return self._connection.ask("History", {"table": self._table, "set": rows})

    def what_if(
        self, *, servers: int | None = None, min_frequency: int | None = None, max_age: int | None = None
    ) -> Reply:
        """What a restore onto other servers, or an eviction, would do."""
        query = {"table": self._table, "servers": servers, "min_frequency": min_frequency, "max_age": max_age}
        return self._connection.ask("WhatIf", query)

    def map(self, *, colour: str | None = None, window: tuple[float, float, float, float] | None = None) -> Reply:
        """The rows' density along their first two principal components, as `ckptscope map`."""
        bounds = window and [window[:2], window[2:]]
        shown = "None" if colour is None else {"Measure": colour}
        return self._connection.ask("Map", {"table": self._table, "window": bounds, "colour": shown})

    def with_labels(self, path: PathLike, column: str | None = None) -> Self:
        """The same with the columns of a CSV or TSV file, joined by the ids in its `column`."""
        labelled: Self = self._changed(labels={"file": self._connection.attach(path), "column": column})
        return labelled

    def __repr__(self) -> str:
        rows = "uncounted" if self.about.rows is None else f"{self.about.rows:,}"
        columns = _display.text([column.name for column in self.about.columns])
        return f"<ckptscope.Table {self.name!r}: {rows} rows, columns {columns}>"

    def _repr_html_(self) -> str:
        shown = ("name", "alias", "family", "rows", "dtype", "shape", "routing", "inputs", "missing", "notes")
        return (
            _display.fields_html({name: self.about[name] for name in shown if self.about.get(name)}) + self._preview()
        )

    def _preview(self) -> str:
        return self.head(salvage=True)._repr_html_()


class Tensor(Table):
    """A dense tensor. Slicing it reads only that slice. As a table, its ids are row numbers or its input's values."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.about.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its slices. One that NumPy lacks, such as bfloat16, is widened exactly."""
        return np.asarray(self[:0] if self.shape else self[...]).dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self.name} is a scalar. Read it with [()]")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        yield from self[...]

    def __getitem__(self, index: str | Index | tuple[Index, ...]) -> Any:
        """A slice as in NumPy. Strings come as bytes, as they do from TensorFlow.

        Less than half of a segment of 4 MiB or more is not verified, unless `verify` or a check has read it.
        """
        if isinstance(index, str):
            return super().__getitem__(index)
        parts = index if isinstance(index, tuple) else (index,)
        tensor = {"at": self._table["at"], "name": self.name}
        query = {"tensor": tensor, "slice": ",".join(map(_spell, parts)), "is_preview": False, "indices_first": False}
        try:
            columns, shape = self._connection.client.show(to_json(query))
        except BadRequestError as error:
            raise IndexError(str(error)) from None
        array = _arrays.to_array(columns.take(0), len(columns), as_text=False).reshape(shape)
        return array if Ellipsis in parts else array[()]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype=dtype)

    def by_row(self) -> Tensor:
        """The same with row numbers as ids."""
        return self._changed(keyed_by="RowNumbers")

    def by_input(self, name: str) -> Tensor:
        """The same with the values of this input as ids, where several share the matrix."""
        return self._changed(keyed_by={"Input": name})

    def with_vocabulary(self, path: PathLike) -> Tensor:
        """The same with the lines of a file as the ids of its rows."""
        at = self._table["at"] | {"values": [[self.name, self._connection.attach(path)]]}
        return self._changed(at=at)

    def __repr__(self) -> str:
        return f"<ckptscope.Tensor {self.name!r}: {self.about.dtype}, shape {self.shape}>"

    def _preview(self) -> str:
        return ""


def _spell(index: Any) -> str:
    if index is Ellipsis:
        return "..."
    if isinstance(index, slice):
        bounds = (index.start, index.stop, index.step)
        return ":".join("" if bound is None else str(operator.index(bound)) for bound in bounds)
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        return str(int(index))
    raise TypeError(f"expected integers, slices or ..., found {index!r}. For a list of rows, use by_row().get(rows)")
