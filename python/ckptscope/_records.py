"""The command's JSON as dicts and lists that have attributes, print well, and become DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _display

if TYPE_CHECKING:
    import pandas


class Record(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r} among {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def _repr_html_(self) -> str:
        return _display.fields_html(self)


class Records(list[Record]):
    """A list of records. Any DataFrame can be made from it."""

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self)

    def _repr_html_(self) -> str:
        return _display.records_html(self)


class Reply(Record):
    """A query's answer, with the fields that the command prints under `--json`."""

    def __init__(self, fields: Mapping[str, Any], notes: Iterable[str] = ()) -> None:
        super().__init__(fields)
        #: What was inferred or left out.
        self.notes = list(dict.fromkeys([*fields.get("notes", ()), *notes]))

    def to_pandas(self) -> pandas.DataFrame:
        """Its main list, such as `rows`, `steps`, `tables` or `findings`. Any other has a `to_pandas` too."""
        lists = {name: field for name, field in self.items() if isinstance(field, Records)}
        main = ("rows", "steps", "ids", "columns", "tables", "tensors", "findings")
        named = next((lists[name] for name in main if lists.get(name)), None)
        return (named or max(lists.values(), key=len, default=Records([self]))).to_pandas()

    def _repr_html_(self) -> str:
        return _display.fields_html({**self, "notes": self.notes} if self.notes else self)


class CheckReport(Reply):
    """What a check found. It is true if the checkpoint is sound."""

    #: Whether all of the checkpoint was read, and nothing found is an error or stops a restore.
    sound: bool
    #: The outcome in one line.
    verdict: str
    #: Each fault.
    problems: Records
    #: The same, grouped by cause, with what a restore would do.
    findings: Records

    def __bool__(self) -> bool:
        return self.sound

    def _repr_html_(self) -> str:
        return _display.fields_html({name: self[name] for name in ("checkpoint", "verdict", "findings")})


class GateReport(Reply):
    """What became of each table since an earlier checkpoint. It is true if all stayed within the limits."""

    within_limits: bool
    failures: Records

    def __bool__(self) -> bool:
        return self.within_limits


def as_records(value: Any) -> Any:
    """Parsed JSON, with each object a `Record` and each list of objects `Records`."""
    if isinstance(value, dict):
        return Record({name: as_records(field) for name, field in value.items()})
    if isinstance(value, list):
        items = [as_records(item) for item in value]
        return Records(items) if all(isinstance(item, Record) for item in items) else items
    return value
