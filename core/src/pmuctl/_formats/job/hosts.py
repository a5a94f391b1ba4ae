"""`report DIR` for people: a row for each host, and a column for each figure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.text import printable
from pmuctl._formats.numbers import readable
from pmuctl._formats.scales import scale_for
from pmuctl._formats.text import table
from pmuctl._formats.words import given_name, reading_order
from pmuctl._perf import DURATION
from pmuctl._record.job import Result
from pmuctl._results.figure import Figure, State
from pmuctl._results.job_view import is_rate
from pmuctl._results.straggler import Straggler
from pmuctl._results.view import View

#: Of more hosts than all these together, only so many are shown.
_SLOWEST, _FASTEST, _FLAWED = 12, 4, 8
_MOST_BLOCKS = 3
_WIDEST_HOST = 40
_PARTIAL, _NARROWED, _UNCERTAIN, _GREATEST = "*", "<", "~", "^"
_LEGEND = {
    _PARTIAL: "partial",
    _NARROWED: "narrowed",
    _UNCERTAIN: "uncertain by over 5%",
    _GREATEST: "the greatest of its devices",
}


class _Column(NamedTuple):
    name: str
    unit: str


class _Cell(NamedTuple):
    value: float | None
    marks: str = ""


class _Line(NamedTuple):
    host: str
    ranks: int
    elapsed: _Cell
    cells: dict[_Column, _Cell]

    @property
    def is_flawed(self) -> bool:
        return any(_PARTIAL in cell.marks for cell in (self.elapsed, *self.cells.values()))


class HostTable:
    """Keeps only each host's cells."""

    def __init__(self, *, everything: bool, width: int, unicode: bool) -> None:
        self._everything, self._width, self._unicode = everything, width, unicode
        self._lines: list[_Line] = []
        self._order: dict[_Column, tuple[bool, int]] = {}

    def add(self, result: Result) -> None:
        self._lines.append(self._line(result))

    def _line(self, result: Result) -> _Line:
        view, groups = result.views.get(""), dict[_Column, list[int]]()
        for number in view.table.shown if view else ():
            assert view is not None
            row, metric = view.table.rows[number], view.table.metric(number)
            if (metric.formula.expression if metric else row.event) != DURATION:
                column = _Column(f"{given_name(row)} {row.cgroup}".strip(), row.unit)
                groups.setdefault(column, []).append(number)
                is_typed = bool(metric and metric.formula.typed)
                self._order.setdefault(column, (not is_typed, reading_order(row)))
        cells = {column: _cell(view, numbers) for column, numbers in groups.items() if view}
        seconds = result.ended.elapsed_ns / 1e9 if view else None
        elapsed = _Cell(seconds, _PARTIAL * bool(result.flaw))
        return _Line(result.host or "total", result.ranks, elapsed, cells)

    def text(self, total: Result) -> str:
        last, hosts = self._line(total), self._chosen()
        lines = [*hosts, last]
        columns = [
            column
            for column in sorted(self._order, key=self._order.__getitem__)
            if any(line.cells.get(column, _Cell(None)).value for line in (*self._lines, last))
        ]
        names = ["host", "", *(_shortened(line.host) for line in lines)]
        first = [
            ["ranks", "", *(str(line.ranks) for line in lines)],
            self._texts(_Column("elapsed", "s"), [line.elapsed for line in lines]),
        ]
        rest = [
            self._texts(column, [line.cells.get(column, _Cell(None)) for line in lines])
            for column in columns
        ]
        blocks = list(_blocks([*first, *rest], self._width - _width(names)))
        shown = blocks if self._everything else blocks[:_MOST_BLOCKS]
        text = "\n".join(
            table(list(zip(names, *block, strict=True)), right=range(1, len(block) + 1))
            for block in shown
        )
        cells = [cell for line in lines for cell in (line.elapsed, *line.cells.values())]
        marks = {mark for cell in cells for mark in cell.marks if mark in text}
        remarks = ["; ".join(f"{mark} {what}" for mark, what in _LEGEND.items() if mark in marks)]
        left_out = {
            "hosts": len(self._lines) - len(hosts),
            "columns": sum(map(len, blocks[len(shown) :])),
        }
        if more := " and ".join(f"{n:,} more {what}" for what, n in left_out.items() if n):
            order = "The slowest hosts are first. " * bool(left_out["hosts"])
            remarks.append(f"{order}--all-hosts shows {more}.")
        return text + "".join(f"{remark}\n" for remark in remarks if remark)

    def _chosen(self) -> list[_Line]:
        if self._everything or len(self._lines) <= _SLOWEST + _FASTEST + _FLAWED:
            return self._lines
        lines = sorted(self._lines, key=lambda line: -(line.elapsed.value or 0))
        middle = lines[_SLOWEST:-_FASTEST]
        flawed = [line for line in middle if line.is_flawed][:_FLAWED]
        return [*lines[:_SLOWEST], *flawed, *lines[-_FASTEST:]]

    def _texts(self, column: _Column, cells: Sequence[_Cell]) -> list[str]:
        """A column's name, its unit and its cells. The unit suits the hosts, and not the total."""
        values = [cell.value for cell in cells if cell.value is not None]
        of_hosts = [abs(cell.value) for cell in cells[:-1] if cell.value] or values
        scale = scale_for(max(of_hosts, default=0), column.unit, values)
        unit = scale.unit if self._unicode else scale.unit.replace("µ", "u").replace("°", "'")
        room = max(len(cell.marks) for cell in cells)
        texts = [
            ("n/a" if cell.value is None else scale.text(cell.value)) + cell.marks.ljust(room)
            for cell in cells
        ]
        return [column.name + " " * room, unit + " " * room, *texts]


def _cell(view: View, numbers: Sequence[int]) -> _Cell:
    """Of one figure on all of a host's devices or CPUs. Amounts and rates add up."""
    figures = [figure for figure in map(view.figure, numbers) if figure]
    figures = [figure for figure in figures if not figure.row.redundant] or figures
    values = [figure.value for figure in figures if figure.value is not None]
    if not values:
        return _Cell(0 if figures and all(f.state is State.IDLE for f in figures) else None)
    marks = _PARTIAL * any(map(_leaves_a_gap, figures))
    marks += _NARROWED * any(figure.state is State.NARROWED for figure in figures)
    marks += _UNCERTAIN * any(figure.uncertainty for figure in figures)
    row, metric = figures[0].row, view.table.metric(numbers[0])
    if metric is None:
        adds_up = row.kind == "counter"
    else:
        adds_up = not metric.gauges and (is_rate(row.unit) or not metric.program.is_ratio)
    if adds_up or not values[1:]:
        return _Cell(sum(values), marks)
    return _Cell(max(values), marks + _GREATEST)


def _leaves_a_gap(figure: Figure) -> bool:
    return figure.state in (State.PARTIAL, State.MISSING)


def _shortened(host: str) -> str:
    """The end may be all that tells two hosts apart."""
    text, half = printable(host), _WIDEST_HOST // 2
    return f"{text[: half - 3]}...{text[-half:]}" if len(text) > _WIDEST_HOST else text


def _width(column: Sequence[str]) -> int:
    return max(len(printable(text)) for text in column)


def _blocks(columns: Sequence[list[str]], room: int) -> Iterator[list[list[str]]]:
    block: list[list[str]] = []
    used = 0
    for column in columns:
        if block and used + _width(column) + 2 > room:
            yield block
            block, used = [], 0
        block.append(column)
        used += _width(column) + 2
    yield block


def straggler_line(found: Straggler, *, is_partial: bool) -> str:
    time = found.time
    took, behind, median = (
        " ".join(readable(ns / 1e9, "s"))
        for ns in (time.elapsed_ns, found.behind_ns, found.median_ns)
    )
    share = f" ({found.behind_ns / found.median_ns:.0%})" if found.median_ns else ""
    among = ", of those that were recorded" * is_partial
    if not found.behind_ns:
        return f"No straggler{among}: none took longer than the median of {median}\n"
    return (
        printable(
            f"Straggler{among}: {time.name} on {time.host} took {'at least ' * time.is_cut}{took}, "
            f"{behind}{share} more than the median of {median}"
        )
        + "\n"
    )
