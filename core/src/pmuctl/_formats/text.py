"""Keeps text from users and devices as text, in each output format."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl._api.text import printable

#: A spreadsheet takes a field that starts so for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_field(text: str, separator: str) -> str:
    """Unquoted as in perf, unless that would break the row."""
    text = printable(text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        text = f"'{text}"
    if separator in text or '"' in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def well_formed(value: object) -> object:
    """Replaces what UTF-8 cannot hold, which strict JSON readers refuse."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, (list, tuple)):
        return [well_formed(item) for item in value]
    if hasattr(value, "items"):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return value


def to_json(value: object) -> str:
    import json  # not at start-up: most runs print no JSON

    return json.dumps(well_formed(value))


def shown_unit(unit: str, *, unicode: bool) -> str:
    return "°C" if unit == "'C" and unicode else printable(unit)


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Aligned columns; those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(
        "  ".join(
            cell.rjust(width) if number in right else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        + "\n"
        for row in cells
    )
