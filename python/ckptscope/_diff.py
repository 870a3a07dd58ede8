"""Comparing two checkpoints."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal

from . import _ids
from ._checkpoint import Checkpoint, beside, open
from ._connection import Connection, Json, PathLike
from ._errors import BadRequestError, DamagedError, NotFoundError
from ._records import Records, Reply
from ._selection import Selection, names


class Comparison(Reply):
    """How two checkpoints differ. It is true if they do."""

    #: For each table, its status and how many ids were added, removed and changed.
    tables: Records
    #: For each tensor, its status and how many elements changed.
    tensors: Records
    #: Why some of it could not be compared.
    failures: list[str]

    def __init__(self, connection: Connection, query: Json) -> None:
        super().__init__(*connection.ask_for_parts("Diff", query))
        self._connection = connection
        self._pair = query["pair"]

    @property
    def differs(self) -> bool:
        """Whether anything differs. It raises `DamagedError` if damage leaves that open."""
        if not self["differs"] and (doubts := [*self.failures, *self.doubts]):
            raise DamagedError(f"not everything could be compared: {doubts[0]}")
        return bool(self["differs"])

    def __bool__(self) -> bool:
        return self.differs

    def rows(self, name: str, which: Literal["added", "removed", "changed", "movers"]) -> Selection:
        """Those rows of the table called `name`. Removed ones are read from the old checkpoint."""
        table = {"at": self._pair["sides"][1], "name": name, "filtered": False, "keyed_by": self._pair["keyed_by"]}
        return Selection(self._connection, table, {"Compared": [self._pair, which.capitalize()]})

    def ids(self, name: str, ids: _ids.Ids) -> Reply:
        """The old row, the new row and the difference of each id in the table called `name`."""
        return self._connection.ask("DiffIds", {"pair": self._pair, "name": name, "ids": _ids.query(ids)})

    def to_pandas(self) -> Any:
        """A line for each table and tensor."""
        return Records([*self.tables, *self.tensors]).to_pandas()


def diff(
    old: Checkpoint | PathLike,
    new: Checkpoint | PathLike | None = None,
    name: str | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
    structure: bool = False,
    top: int = 10,
    old_name: str | None = None,
    input: str | None = None,
    rows: bool = False,
) -> Comparison:
    """Compares tables by id and tensors element by element. The keywords are the options of `ckptscope diff`.

    Without `new`, it compares `old` with the step before it. With `name`, it compares only that table or tensor.
    """
    if new is None:
        given = old if isinstance(old, Checkpoint) else open(old)
        if given._before is None:
            raise NotFoundError(f"{given.label} has no earlier step beside it. Give two checkpoints")
        connection, sides = given._connection, [given._before, given._at]
    else:
        connection, sides = beside(old, new)
    if name is None and (old_name or input):
        raise BadRequestError("old_name and input need the name of a table")
    allowed = {"absolute": tolerance or 0, "relative": relative_tolerance or 0}
    if not all(0 <= figure < math.inf for figure in allowed.values()):
        raise BadRequestError("expected a tolerance from 0 up")
    pair = {
        "sides": sides,
        "columns": names(columns),
        "tolerance": None if tolerance is None and relative_tolerance is None else allowed,
        "old_name": old_name,
        "keyed_by": {"Input": input} if input else "RowNumbers" if rows else "Model",
    }
    return Comparison(connection, {"pair": pair, "name": name, "structure_only": structure, "movers": top})
