"""Some rows and columns of a table. Nothing is read until it is asked for."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _arrays, _display
from ._connection import Connection, Json, PathLike
from ._records import Record, Reply
from ._rows import Rows

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Self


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
            "part": part and {"number": part[0], "of": part[1]},
            "salvage": salvage,
        }
        chosen = Selection(self._connection, self._table, self._set)
        chosen._options = self._options | {name: value for name, value in changes.items() if value is not None}
        chosen._binary = self._binary if binary is None else binary
        return chosen

    def _query(self, delivery: str = "Files", **options: Any) -> Json:
        return {"table": self._table, "set": self._set, "options": self._options | options, "delivery": delivery}

    def _outline(self, **options: Any) -> Record:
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
        return int(self._outline(columns=self._options["columns"] or ["id"]).rows)

    def __getitem__(self, column: str) -> NDArray[Any]:
        """One whole column, in the same order as `selection["id"]`."""
        if not isinstance(column, str):
            raise TypeError(f"expected the name of a column, found {column!r}. Look ids up with get()")
        columns = self._connection.client.read(json.dumps(self._query(format="Npy", columns=[column])))
        return _arrays.to_array(columns.take(len(columns.names) - 1), len(columns))

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """An array for each column."""
        columns = self._connection.client.read(json.dumps(self._query()))
        return {name: _arrays.to_array(columns.take(at), len(columns)) for at, name in enumerate(columns.names)}

    def to_pandas(self) -> pandas.DataFrame:
        return _arrays.to_pandas(self.to_numpy())

    def __arrow_c_schema__(self) -> Any:
        return self._connection.client.arrow_schema(json.dumps(self._query()), self._binary)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._connection.client.arrow_stream(json.dumps(self._query("Stream")), self._binary)

    def export(
        self, path: PathLike, *, format: str | None = None, per_partition: bool = False, force: bool = False
    ) -> Reply:
        """Writes Parquet, NumPy, JSON Lines, CSV or Projector files, going by `format` or the ending of `path`."""
        query = self._query(per_partition=per_partition)
        return self._connection.write("Export", query, path, format, force)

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
        outline = self._outline()
        fields = {"table": self._table["name"], "rows": f"{len(self):,}", "columns": outline.headings}
        if self._options.keys() & {"partition", "part"} or self._options["columns"] or self._options["salvage"]:
            return _display.fields_html(fields)
        return self._head(_display.SHOWN_ROWS, salvage=True)._html(len(self))
