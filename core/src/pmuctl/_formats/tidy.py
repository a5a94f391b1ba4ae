"""The tidy table of data frames and Parquet files: a line for each tick and figure."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias

from pmuctl._formats.series_keys import SeriesKeys
from pmuctl._record.reader import Recording
from pmuctl._results.figure import Figure, State, lasting_notes
from pmuctl._results.phases import beside_marks
from pmuctl._results.stream import Consumer, Mark
from pmuctl._results.table import Table
from pmuctl._results.view import View

#: Each column, and the type of its values.
COLUMNS = {
    "time": float,
    "host": str,
    "run": int,
    "phase": str,
    "name": str,
    "device": str,
    "value": float,
    "unit": str,
    "seconds": float,
    "reason": str,
}
_LINES_AT_ONCE = 65_536

#: Some lines of the table, column by column.
Chunk: TypeAlias = dict[str, list[Any]]


class Blank(NamedTuple):
    """A figure that a host or a rank of a job lacks."""

    host: str
    phase: str
    name: str
    device: str
    unit: str
    reason: str


class _Layout(NamedTuple):
    #: Each one's row, statistic, name, device and unit.
    series: list[tuple[int, str, str | None, str | None, str | None]]
    #: By each event that can have a number: its reason in a plain view.
    usual: dict[int, str | None]


class _Latest(NamedTuple):
    """The last tick. Its lines stay in the chunk, from `first` on, as a late mark may follow."""

    view: View
    layout: _Layout
    marks: list[Mark]
    first: int


class TidyTable(Consumer):
    """`begin` each recording, and `flush` at the end. It hands its lines to `take` in chunks."""

    def __init__(self, take: Callable[[Chunk], None]) -> None:
        self._take = take
        self._chunk: Chunk = {column: [] for column in COLUMNS}

    def begin(
        self,
        recording: Recording,
        host: str | None = None,
        process: str = "",
        of_machine: Container[int] = (),
    ) -> None:
        """The runs to come are of this recording. In a job, the rest is as for `SeriesKeys`."""
        self._host = _text(recording.header.host.get("name") if host is None else host)
        self._keys = SeriesKeys(process, of_machine)
        self._run = 0

    def start(self, table: Table) -> None:
        self._run += 1
        self._phase, self._marks = "", list[Mark]()
        self._latest: _Latest | None = None
        self.join(table)

    def join(self, table: Table) -> None:
        series = [
            (each.number, each.statistic, _text(each.name), _text(each.device), _text(each.unit))
            for each in self._keys.of(table)
        ]
        usual = {
            number: _text(Figure(row, State.WHOLE, notes=lasting_notes(row)).reason)
            for number, row in enumerate(table.events)
            if not row.failure
        }
        self._layout = _Layout(series, usual)

    def mark(self, mark: Mark) -> None:
        if mark.lost or mark.phase == self._phase:
            return
        if (latest := self._latest) and mark.late_ns:
            for column in self._chunk.values():
                del column[latest.first :]
            self._add(beside_marks(latest.view, [*latest.marks, mark]), latest.layout)
        self._phase, self._marks, self._latest = mark.phase, [mark], None

    def tick(self, view: View) -> None:
        if len(self._chunk["time"]) >= _LINES_AT_ONCE:
            self.flush()
        marks = []
        if view.phase == self._phase:
            marks, self._marks = self._marks, []
        self._latest = _Latest(view, self._layout, marks, len(self._chunk["time"]))
        self._add(beside_marks(view, marks) if marks else view, self._layout)

    def blank(self, blank: Blank) -> None:
        texts = {column: _text(text) for column, text in blank._asdict().items()}
        line = {**texts, "run": 1, "unit": texts["unit"] or "", "seconds": 0.0}
        for column, values in self._chunk.items():
            values.append(line.get(column))

    def _add(self, view: View, layout: _Layout) -> None:
        chunk, usual = self._chunk, layout.usual if view.is_plain else {}
        values, seconds, reasons = chunk["value"], chunk["seconds"], chunk["reason"]
        names, devices, units = chunk["name"], chunk["device"], chunk["unit"]
        before = len(values)
        for number, statistic, name, device, unit in layout.series:
            if number in usual:
                plain, window = view.plain_value(number)
                values.append(float(plain))
                seconds.append(window)
                reasons.append(usual[number])
            elif figure := view.statistic(number, statistic) if statistic else view.figure(number):
                values.append(None if figure.value is None else float(figure.value))
                seconds.append(figure.seconds)
                reasons.append(_text(figure.reason))
            else:
                continue
            names.append(name)
            devices.append(device)
            units.append(unit or "")
        of_tick = view.time_ns / 1e9, self._host, self._run, _text(view.phase)
        for column, value in zip(("time", "host", "run", "phase"), of_tick, strict=True):
            chunk[column] += [value] * (len(values) - before)

    def flush(self) -> None:
        chunk, self._chunk = self._chunk, {column: [] for column in COLUMNS}
        if chunk["time"]:
            self._take(chunk)


def _text(text: str | None) -> str | None:
    """Null for none, and without what UTF-8 cannot hold."""
    return (text if text.isascii() else text.encode(errors="replace").decode()) if text else None
