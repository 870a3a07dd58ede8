"""HTML for notebooks. Text from a file stays text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

SHOWN_ROWS = 20
SHOWN_ITEMS = 8
# Notebooks would typeset a name with two dollar signs as mathematics.
AS_TEXT = 'class="tex2jax_ignore mathjax_ignore"'


def text(value: object) -> str:
    """A value in one line, with the end of a long list left off."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {text(field)}" for name, field in value.items()) + "}"
    if isinstance(value, list | tuple):
        if len(value) > 1 and isinstance(value[0], Mapping):
            names = [item.get("name") for item in value]
            return text(names) if all(names) else f"{len(value):,} entries"
        more = [f"… {len(value):,} in all"] if len(value) > SHOWN_ITEMS else []
        return "[" + ", ".join([*map(text, value[:SHOWN_ITEMS]), *more]) + "]"
    if isinstance(value, float):
        return f"{value:.6g}"
    shown = "" if value is None else str(value)
    return shown if shown.isprintable() else repr(shown)


def _cell(tag: str, html: str) -> str:
    return f'<{tag} style="text-align: left; vertical-align: top">{html}</{tag}>'


def _line(tag: str, values: Iterable[object]) -> str:
    return "<tr>" + "".join(_cell(tag, escape(text(value))) for value in values) + "</tr>"


def records_html(records: Sequence[Mapping[str, Any]], count: int | None = None) -> str:
    """The first of `count` records as a table."""
    count = len(records) if count is None else count
    shown = records[:SHOWN_ROWS]
    if not shown:
        return "<i>none</i>"
    names = list(dict.fromkeys(name for record in shown for name, value in record.items() if text(value).strip("[]")))
    body = "".join(_line("td", (record.get(name) for name in names)) for record in shown)
    rest = f"<p>The first {len(shown)} of {count:,}</p>" if count > len(shown) else ""
    return f"<table {AS_TEXT}><thead>{_line('th', names)}</thead><tbody>{body}</tbody></table>{rest}"


def fields_html(fields: Mapping[str, Any]) -> str:
    """A line for each field. A list of records is a table within it."""

    def shown(value: object) -> str:
        if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
            return records_html(value)
        if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(value) <= SHOWN_ROWS:
            return "<br>".join(escape(text(item)) for item in value)
        return fields_html(value) if isinstance(value, Mapping) else escape(text(value))

    lines = (f"<tr>{_cell('th', escape(name))}{_cell('td', shown(value))}</tr>" for name, value in fields.items())
    return f"<table {AS_TEXT}>{''.join(lines)}</table>"
