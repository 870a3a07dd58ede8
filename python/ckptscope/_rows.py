"""Rows that have been read, each with what became of its id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _display
from ._connection import Connection, Json, to_json
from ._errors import DamagedError, NotFoundError

if TYPE_CHECKING:
    import pandas

# The columns that come before the table's own.
ID, STATUS, PARTITION, REASON = range(4)


class Rows:
    """Rows in columns, in the order in which they were asked for. `rows["values"]` is an array.

    Where an id has no row, floats are NaN, strings are None, and integers are masked. In Arrow all are null.
    """

    def __init__(
        self, connection: Connection, query: Json, ids: NDArray[np.int64] | None = None, salvage: bool = False
    ) -> None:
        self._columns, found, integrity, notes = connection.client.rows(to_json(query), ids)
        self._arrays: dict[int, NDArray[Any]] = {}
        #: Whether each id has a row, and nothing is known to be wrong with that.
        self.found: NDArray[np.bool_] = found
        #: The least that is known of any row's bytes, such as `verified` or `unchecked`.
        self.integrity: str = integrity
        #: What was inferred.
        self.notes: list[str] = notes
        if not salvage and not found.all() and (unknown := np.flatnonzero(self.status == "unknown")).size:
            first = unknown[0]
            raise DamagedError(
                f"damage hides {unknown.size:,} of {len(self):,} rows, such as that of {self._array(ID)[first]}: "
                f"{self.reason[first].rstrip('.')}. Pass salvage=True for the others"
            )

    def _array(self, number: int) -> NDArray[Any]:
        if number not in self._arrays:
            self._arrays[number] = _arrays.to_array(self._columns.copy(number), len(self))
        return self._arrays[number]

    @property
    def ids(self) -> NDArray[Any]:
        return self["id"]

    @property
    def status(self) -> NDArray[np.object_]:
        """For each id, `found`, `absent`, `filtered`, `out-of-range` or `unknown`."""
        return self._array(STATUS)

    @property
    def partition(self) -> NDArray[np.int64]:
        """The partition that holds each id."""
        return self._array(PARTITION)

    @property
    def reason(self) -> NDArray[np.object_]:
        """What explains each status, or where the copies of an id are that is stored more than once. Else None."""
        return self._array(REASON)

    @property
    def columns(self) -> list[str]:
        return self._columns.names

    def __len__(self) -> int:
        return len(self._columns)

    def keys(self) -> list[str]:
        return self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise NotFoundError(f"there is no column {name!r}. There are {', '.join(self.columns)}")
        return self._array(self.columns.index(name))

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        return {name: self[name] for name in self.columns}

    def to_pandas(self) -> pandas.DataFrame:
        return _arrays.to_pandas(self.to_numpy())

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._columns.arrow_stream()

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in Counter(self.status).items())
        return f"<ckptscope.Rows: {counts or 'none'}; columns {_display.text(self.columns[REASON + 1 :])}>"

    def _repr_html_(self) -> str:
        return self._html(len(self))

    def _html(self, count: int) -> str:
        """As the first of `count` rows."""
        lines: list[dict[str, Any]] = [{} for _ in range(min(len(self), _display.SHOWN_ROWS))]
        for number, name in enumerate(self.columns):
            # What is missing stays blank, so that it does not look like a stored NaN.
            *_, present = self._columns.copy(number)
            for row, line in enumerate(lines):
                if present is None or present[row]:
                    line[name] = self._array(number)[row : row + 1].tolist()[0]
        return _display.records_html(lines, count)
