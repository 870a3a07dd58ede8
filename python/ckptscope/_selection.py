"""Some rows and columns of a table. Nothing is read until it is asked for."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _arrays, _display
from ._connection import Connection, Json, PathLike, to_json
from ._errors import DamagedError, NotFoundError
from ._records import Reply
from ._rows import Rows

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Self

    from ._native import Columns


def names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


class Selection:
    """Rows of a table, as a stream that pyarrow, Polars and DuckDB take, or as arrays and files.

    Only the bytes of its columns are read. A partition that is read whole is verified before it is handed over.
    """

    def __init__(self, connection: Connection, table: Json, rows: Json | str = "All") -> None:
        self._connection = connection
        self._table = table
        self._set = rows
        self._options: Json = {
            "format": "Npz",
            "columns": [],
            "per_partition": False,
            "salvage": False,
            "doubts": [],
            "measured": [],
        }
        self._binary = False

    def select(
        self,
        columns: str | Iterable[str] | None = None,
        *,
        partition: int | None = None,
        part: tuple[int, int] | None = None,
        salvage: bool | None = None,
        binary: bool | None = None,
    ) -> Selection:
        """The same with the ids and only these `columns`, among which may be "partition".

        `partition` keeps one partition's rows, and `part=(k, n)` share k of n, counted from 1. `salvage` leaves out the
        rows that damage touches, with a warning. `binary` gives Arrow strings as bytes, for those that are not UTF-8.
        """
        changes = {
            "columns": None if columns is None else names(columns) or ["id"],
            "partition": partition,
            "part": None if part is None else dict(zip(("number", "of"), part, strict=True)),
            "salvage": salvage,
        }
        chosen = Selection(self._connection, self._table, self._set)
        chosen._options = self._options | {name: value for name, value in changes.items() if value is not None}
        chosen._binary = self._binary if binary is None else binary
        return chosen

    def _query(self, delivery: str = "Files", **options: Any) -> Json:
        return {"table": self._table, "set": self._set, "options": self._options | options, "delivery": delivery}

    def _outline(self, **options: Any) -> Reply:
        return self._connection.ask("OutlineBatches", self._query(**options))

    @property
    def columns(self) -> list[str]:
        """The names of its columns, the ids first."""
        return [heading.name for heading in self._outline().headings]

    @property
    def partitions(self) -> int:
        """How many partitions its table has."""
        return int(self._outline().partitions)

    def __len__(self) -> int:
        # Which rows a salvage leaves out depends on its columns.
        return int((self._outline() if self._options["salvage"] else self._outline(columns=["id"])).rows)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("rows are not iterated one by one. Use to_numpy(), to_pandas() or an Arrow stream")

    def __getitem__(self, column: str) -> NDArray[Any]:
        """One whole column, in the same order as `selection["id"]`."""
        if not isinstance(column, str):
            raise TypeError(f"expected the name of a column, found {column!r}. Look ids up with get()")
        if self._options["salvage"]:
            arrays = self.to_numpy()
            if column not in arrays:
                raise NotFoundError(f"{column} is not among the salvaged columns {', '.join(arrays)}. Select it")
            return arrays[column]
        columns = self._read(format="Npy", columns=[column])
        if column == "id" and columns.names == ["row"]:
            raise NotFoundError('its rows cannot be listed by value. "row" has their numbers, for by_row().get()')
        return _arrays.to_array(columns.take(len(columns.names) - 1), len(columns))

    def _read(self, **options: Any) -> Columns:
        columns, notes = self._connection.client.read(to_json(self._query(**options)))
        self._connection.tell(notes)
        return columns

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """An array for each column."""
        columns = self._read()
        return {name: _arrays.to_array(columns.take(at), len(columns)) for at, name in enumerate(columns.names)}

    def verify(self) -> None:
        """Reads its segments whole, and raises `DamagedError` unless their checksums match."""
        if left_out := self._outline(salvage=True).left_out:
            raise DamagedError(left_out[0])

    def to_pandas(self) -> pandas.DataFrame:
        return _arrays.to_pandas(self.to_numpy())

    def __arrow_c_schema__(self) -> Any:
        return self._connection.client.arrow_schema(to_json(self._query()), self._binary)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        stream, notes = self._connection.client.arrow_stream(to_json(self._query("Stream")), self._binary)
        self._connection.tell(notes)
        return stream

    def export(
        self, path: PathLike, *, format: str | None = None, per_partition: bool = False, force: bool = False
    ) -> Reply:
        """Writes Parquet, NumPy, JSON Lines, CSV or Projector files, going by `format` or the ending of `path`."""
        query = self._query(per_partition=per_partition)
        reply = self._connection.write("Export", query, path, format, force)
        self._connection.tell(reply.notes)
        return reply

    def _head(self, count: int, salvage: bool) -> Rows:
        query = {"table": self._table, "set": self._set, "range": {"start": 0, "end": count}}
        return Rows(self._connection, query, salvage=salvage)

    def _changed(self, **fields: Any) -> Self:
        """A copy with other `fields` in what queries call its table."""
        other = copy.copy(self)
        other._table = self._table | fields
        return other

    def __repr__(self) -> str:
        return f"<ckptscope.Selection of {self._table['name']!r}>"

    def _repr_html_(self) -> str:
        try:
            outline = self._outline()
        except DamagedError as damage:
            return _display.fields_html({"table": self._table["name"], "damaged": str(damage)})
        if self._options.keys() & {"partition", "part"} or self._options["columns"] or self._options["salvage"]:
            fields = {"table": self._table["name"], "rows": f"{outline.rows:,}", "columns": outline.headings}
            return _display.fields_html(fields)
        return self._head(_display.SHOWN_ROWS, salvage=True)._html(outline.rows)
