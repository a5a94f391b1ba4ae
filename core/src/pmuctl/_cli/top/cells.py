"""A device's one figure for each column, from the rows of all its PMUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl._cli.top.entries import Entry, warnings_of
from pmuctl._cli.top.wording import in_base_unit, name_of
from pmuctl._formats.numbers import marked_kinds
from pmuctl._results.devices import Caption, Device, Line
from pmuctl._results.subjects import subject_of

WARNS, UNCERTAIN, HIGHEST, NOTED = "!", "~", "^", "*"


class Column(NamedTuple):
    heading: str
    unit: str
    #: Whether it has counters' totals, and not what they do now.
    is_total: bool = False
    #: The plugin or PMU, so that different figures with one heading get a column each.
    owner: str = ""


class Cell(NamedTuple):
    value: float | None
    #: One of the four marks, or none.
    mark: str = ""
    #: Whether all that it lacks is a second reading.
    is_awaited: bool = False
    is_unsupported: bool = False
    #: Its key in the `History`.
    key: object = None


class _Source(NamedTuple):
    part: Device
    line: Line


def cells_of(entry: Entry, *, named: bool) -> dict[Column, Cell]:
    """`named` is whether the user chose the rows, which then all have columns."""
    sources: dict[Column, dict[str, list[_Source]]] = {}
    for part in entry.parts:
        for line in part.distinct_lines:
            for column in _columns(part, line, named):
                if entry.is_machine:
                    column = column._replace(owner=part.name)
                by_plugin = sources.setdefault(column, {})
                by_plugin.setdefault(part.key[0], []).append(_Source(part, line))
    uses = Counter(column.heading for column in sources if not column.is_total)
    cells = {}
    for column, by_plugin in sources.items():
        choices = [_combined(column, each) for each in by_plugin.values()]
        if entry.is_machine and uses[column.heading] > 1:
            column = column._replace(heading=f"{column.owner}/{column.heading}/")
        cells[column] = min(choices, key=lambda cell: (not _is_alive(cell), cell.is_unsupported))
    return cells


def heading_of(caption: Caption) -> str:
    """For a row that the user chose. Another chip's sensor of this number has another label."""
    return name_of(caption._replace(alias=""))


def _is_alive(cell: Cell) -> bool:
    return cell.value is not None or cell.is_awaited


def _columns(part: Device, line: Line, named: bool) -> Iterator[Column]:
    row, headline, plugin = line.row, line.caption.headline, part.key[0]
    is_counter = row.kind == "counter"
    unit = in_base_unit(0, row, rate=is_counter)[1]
    if unit == "s/s" and subject_of(row) == "cpu" and row.counts_tasks:
        unit = "CPUs"
    if named:
        name = heading_of(line.caption)
        yield Column(name, unit, owner=plugin)
        if is_counter:
            total_unit = in_base_unit(0, row, rate=False)[1]
            yield Column(name, total_unit, is_total=True, owner=plugin)
    elif headline and not row.bit_names:
        own = line.caption.name.removeprefix(f"{plugin}_")
        yield Column(headline if isinstance(headline, str) else own, unit)


def _combined(column: Column, sources: list[_Source]) -> Cell:
    """Of one plugin's PMUs, such as a drive's namespaces. Counts add up, and levels do not."""
    sources = [
        each for each in sources if not (each.part.pmu and each.part.pmu.redundant)
    ] or sources
    key = column, tuple(part.key for part, _ in sources)
    cells = [_cell(column, line) for _, line in sources]
    cells = [cell for cell in cells if not cell.is_unsupported] or cells
    known = [cell.value for cell in cells if cell.value is not None]
    marks = {cell.mark for cell in cells}
    kind = sources[0].line.row.kind
    is_count = kind == "counter" or (kind == "metric" and column.unit.endswith(("/s", "IOPS")))
    value = None
    if is_count and len(known) == len(cells):
        value = sum(known)
    elif known and not is_count:
        value = max(known)
        marks |= {HIGHEST} if cells[1:] else set()
    mark = next((each for each in (WARNS, HIGHEST, NOTED, UNCERTAIN) if each in marks), "")
    is_awaited = value is None and all(map(_is_alive, cells))
    return Cell(value, "" if value is None else mark, is_awaited, cells[0].is_unsupported, key)


def _cell(column: Column, line: Line) -> Cell:
    value, figure = (line.value, line.level) if column.is_total else (line.current, line.now)
    if value is None or figure is None:
        why = line.missing
        return Cell(None, is_awaited=not why, is_unsupported=bool(why and why.unsupported))
    is_rate = line.row.kind == "counter" and not column.is_total
    kinds = marked_kinds(figure)
    mark = NOTED if kinds - {"uncertain"} else UNCERTAIN if kinds else ""
    warns = not is_rate and warnings_of(line)
    return Cell(in_base_unit(value, line.row, rate=is_rate)[0], WARNS if warns else mark)
