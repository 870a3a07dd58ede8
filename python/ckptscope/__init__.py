"""Look inside checkpoints and their embedding tables, at any size.

>>> checkpoint = ckptscope.open("runs/ctr")
>>> rows = checkpoint["user_id"].get([42, -7])
>>> rows.found, rows["values"]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import (
    BadRequestError,
    ChangedError,
    DamagedError,
    Error,
    InternalError,
    NotFoundError,
    PastLimitError,
    SalvageWarning,
    UnreachableError,
)
from ._native import __version__

if TYPE_CHECKING:
    from ._checkpoint import Checkpoint, checkpoints, open
    from ._diff import Comparison, diff
    from ._records import CheckReport, GateReport, Record, Records, Reply
    from ._rows import Rows
    from ._selection import Selection
    from ._table import Table, Tensor
    from ._view import Viewer, view

__all__ = [
    "BadRequestError",
    "ChangedError",
    "CheckReport",
    "Checkpoint",
    "Comparison",
    "DamagedError",
    "Error",
    "GateReport",
    "InternalError",
    "NotFoundError",
    "PastLimitError",
    "Record",
    "Records",
    "Reply",
    "Rows",
    "SalvageWarning",
    "Selection",
    "Table",
    "Tensor",
    "UnreachableError",
    "Viewer",
    "__version__",
    "checkpoints",
    "diff",
    "open",
    "view",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loads the API on first use, so that the command does not wait for NumPy."""
        if name in __all__:
            for module in ("_checkpoint", "_diff", "_records", "_rows", "_selection", "_table", "_view"):
                members = vars(import_module(f".{module}", __name__))
                globals().update({public: members[public] for public in __all__ if public in members})
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
