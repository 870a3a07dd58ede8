"""Python's ids, as a query takes them."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._connection import Json
from ._errors import BadRequestError

Id: TypeAlias = int | str | bytes | np.integer[Any]
Ids: TypeAlias = Id | Iterable[Id] | NDArray[Any]


def flatten(ids: Ids) -> NDArray[np.int64] | list[Any]:
    """An int64 array if `ids` is an array of integers, and else a list."""
    if isinstance(ids, np.ma.MaskedArray) and np.ma.is_masked(ids):
        raise BadRequestError("some of the ids are masked. Leave those out")
    if hasattr(ids, "__array__"):
        array = np.atleast_1d(np.asarray(ids))
        if array.ndim > 1:
            raise BadRequestError(f"expected a list of ids, found the shape {array.shape}. Pass ids.ravel()")
        # An unsigned id is stored as the int64 with the same bits.
        return np.ascontiguousarray(array, dtype=np.int64) if array.dtype.kind in "iu" else list(array.tolist())
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def one(id: Any) -> Json:
    if isinstance(id, str | bytes):
        return {"Text": list(id if isinstance(id, bytes) else id.encode(errors="surrogateescape"))}
    if isinstance(id, bool) or not hasattr(id, "__index__"):
        raise BadRequestError(
            f"expected integers or strings as ids, found {id!r}. A float may have lost an id's last digits"
        )
    number = operator.index(id)
    if not -(2**63) <= number < 2**64:
        raise BadRequestError(f"{number} does not fit in 64 bits")
    return {"Int": number - 2**64 if number >= 2**63 else number}


def query(ids: Ids, features: bool = False) -> Json:
    return {"given": [one(id) for id in flatten(ids)], "arguments": [], "features": features}
