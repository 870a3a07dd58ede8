"""The engine's columns as NumPy arrays and DataFrames."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas

    from ._native import RawColumn


def to_array(column: RawColumn, rows: int, as_text: bool = True) -> NDArray[Any]:
    """A row that the column lacks is NaN among floats, None among strings, and masked among the rest."""
    dtype, shape, elements, present = column
    blank: Any = None
    if isinstance(elements, list):
        array = np.empty(len(elements), dtype=object)
        is_text = as_text and dtype == "string"
        array[:] = [element.decode(errors="surrogateescape") for element in elements] if is_text else elements
    else:
        array = elements.view(np.dtype(dtype).newbyteorder("<"))
        blank = np.iinfo(dtype).max if array.dtype.kind in "iu" else np.nan
    array = array.reshape(rows, *shape)
    if present is None or present.all():
        return array
    array[~present] = blank
    if array.dtype.kind in "fcO":
        return array
    mask = np.zeros(array.shape, dtype=bool)
    mask[~present] = True
    return np.ma.MaskedArray(array, mask)


def to_pandas(columns: Mapping[str, NDArray[Any]]) -> pandas.DataFrame:
    """A vector is one cell."""
    import pandas

    def cells(array: NDArray[Any]) -> Any:
        if array.ndim > 1:
            return list(array)
        if isinstance(array, np.ma.MaskedArray):
            # pandas would turn masked integers into floats, and round them.
            nullable = pandas.array(array.data)
            nullable[array.mask] = pandas.NA
            return nullable
        return pandas.Series(array, dtype=array.dtype)

    return pandas.DataFrame({name: cells(array) for name, array in columns.items()})
