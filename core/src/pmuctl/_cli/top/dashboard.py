"""The screen of `pmuctl top`. Text never passes through Rich's markup."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from pmuctl._api.readings import Missing
from pmuctl._cli.top.history import LONGEST, History, figure_of
from pmuctl._formats import numbers
from pmuctl._formats.human import shown_unit
from pmuctl._formats.text import printable, some_of
from pmuctl._formats.units import base_unit, converted
from pmuctl._live.readings import Device, Reading, Snapshot

_SYMBOLS = {"bytes": "B", "joules": "J", "seconds": "s"}
_RATE_SYMBOLS = {"bytes": "B/s", "joules": "W", "seconds": "s/s"}
_NUMBER, _UNIT = 8, 6
_SHORTEST_SPARKLINE = 6
_MOST_WARNING_LINES = 3
_WARNING = "bold red"


class Dashboard:
    def __init__(self, title: str, *, unicode: bool) -> None:
        self._title, self._unicode = title, unicode
        self._history = History()
        self._snapshot = Snapshot(())
        self._notices: list[str] = []
        self._top = 0
        self._page = 1

    def update(self, snapshot: Snapshot, notices: list[str]) -> None:
        self._snapshot, self._notices = snapshot, notices
        self._history.add(snapshot)

    def scroll(self, lines: int = 0, pages: int = 0) -> None:
        self._top = max(self._top + lines + pages * self._page, 0)

    def lines(self, width: int, height: int) -> list[Text]:
        """At most `height` lines, none wider than `width`."""
        columns = _Columns(self._snapshot, width)
        fixed = [*self._warnings(), columns.headings()][-max(height - 2, 0) :] if height > 2 else []
        body: list[Text] = []
        for device in self._snapshot.devices:
            body += self._device(device, columns, width)
        body += self._notes(width)
        self._page = page = max(height - 1 - len(fixed), 1)
        self._top = top = min(self._top, max(len(body) - page, 0))

        keys = "q quits"
        if len(body) > page:
            keys = f"{top + 1}-{top + page} of {len(body)}, arrows scroll, {keys}"
        gap = " " * max(width - len(self._title) - len(keys), 2)
        lines = [Text(self._title + gap + keys, "reverse"), *fixed, *body[top : top + page]]
        for line in lines:
            line.truncate(width, overflow="ellipsis" if self._unicode else "crop")
        return lines[:height]

    def _safe(self, text: str) -> str:
        text = printable(text)
        return text if self._unicode else text.encode("ascii", "backslashreplace").decode()

    def _wrapped(self, text: str, width: int, style: str, indent: str = "") -> list[Text]:
        lines = textwrap.wrap(
            self._safe(text), max(width - len(indent), 10), subsequent_indent="  "
        )
        return [Text(indent + line, style) for line in lines]

    def _warnings(self) -> list[Text]:
        """They stay in view, wherever their rows are."""
        found = [
            f"! {device.name} {reading.name}: {', '.join(reading.warnings)}"
            for device in self._snapshot.devices
            for reading in device.readings
            if reading.warnings
        ]
        if len(found) > _MOST_WARNING_LINES:
            shown = _MOST_WARNING_LINES - 1
            found[shown:] = [f"! and {len(found) - shown} more warnings"]
        return [Text(self._safe(line), _WARNING) for line in found]

    def _device(self, device: Device, columns: _Columns, width: int) -> Iterator[Text]:
        heading = Text()
        heading.append(self._safe(device.name), "bold cyan")
        if device.gone:
            heading.append("  gone", _WARNING)
        yield heading.append(self._safe("  " + "  ".join(device.labels.values())), "dim")

        if why := _common_reason(device):
            about = "" if device.readings[1:] else f"{device.readings[0].name}: "
            text = f"{about}{numbers.placeholder(why)} {why}"
            yield from self._wrapped(text, width, "yellow", "  ")
        else:
            yield from (self._row(device, reading, columns) for reading in device.readings)

    def _notes(self, width: int) -> Iterator[Text]:
        """They come last, so that rows stay in place as reasons come and go."""
        names: dict[Missing, list[str]] = {}
        for device in self._snapshot.devices:
            for reading in () if _common_reason(device) else device.readings:
                if reading.missing:
                    names.setdefault(reading.missing, []).append(f"{device.name} {reading.name}")
        notes = [f"{some_of(those, 2)}: {why}" for why, those in names.items()]
        notes += [f"no device: {why}" for why in self._snapshot.lacking]
        if notes or self._notices:
            yield Text()
        for note in (*self._notices, *notes):
            yield from self._wrapped(note, width, "yellow")

    def _row(self, device: Device, reading: Reading, columns: _Columns) -> Text:
        name = Text(self._safe(_name(reading)), _WARNING if reading.warnings else "")
        name.truncate(columns.name, overflow="ellipsis" if self._unicode else "crop", pad=True)
        line = Text()
        line.append("! " if reading.warnings else "  ", _WARNING).append(name)
        now = figure_of(reading)
        if now is not None:
            style = _WARNING if reading.warnings else "bold"
            line.append(self._cell(now, reading, rate=reading.kind == "counter"), style)
        elif reading.missing:
            line.append(numbers.placeholder(reading.missing).rjust(columns.now), "yellow")
        else:
            line.append("...".rjust(_NUMBER + 1).ljust(columns.now), "dim")
        line.pad_right(2 + columns.name + columns.now - line.cell_len)
        if columns.total:
            total = reading.value if reading.kind == "counter" else None
            line.append("" if total is None else self._cell(total, reading, rate=False))
            line.pad_right(2 + columns.name + columns.now + columns.total - line.cell_len)
        if columns.sparkline:
            past = self._history.sparkline(
                device, reading, columns.sparkline, unicode=self._unicode
            )
            line.append(f" {past}", "green")
        if reading.warnings:
            line.append(self._safe(f" {', '.join(reading.warnings)}"), _WARNING)
        elif reading.remark and now is not None:
            line.append(self._safe(f" {reading.remark}"), "dim")
        return line

    def _cell(self, value: float, reading: Reading, *, rate: bool) -> str:
        number, unit = _readable(value, reading.unit, rate=rate)
        return f" {number:>{_NUMBER}} {self._safe(shown_unit(unit, unicode=self._unicode))}"


class _Columns:
    """The widths of the columns. A narrow screen gives up sparklines first, and then totals."""

    def __init__(self, snapshot: Snapshot, width: int) -> None:
        readings = [reading for device in snapshot.devices for reading in device.readings]
        cell = 2 + _NUMBER + _UNIT
        self.now = max([cell, *(2 + _NUMBER + min(cell_len(r.unit), 16) for r in readings)])
        longest = max((cell_len(_name(reading)) for reading in readings), default=0)
        self.name = max(min(longest, 36, width - 2 - self.now), 5)
        left = width - 2 - self.name - self.now
        self.total = cell if left >= cell and any(r.kind == "counter" for r in readings) else 0
        left -= self.total + 1
        # Remarks get what is left of a wide screen; warnings are also listed above the rows.
        remarks = max(
            (cell_len(", ".join(r.warnings) or r.remark or "") for r in readings), default=0
        )
        room = max(left - remarks - 1, left // 2) if remarks else left
        self.sparkline = min(room, LONGEST) if room >= _SHORTEST_SPARKLINE else 0

    def headings(self) -> Text:
        line = " " * (2 + self.name) + "now".rjust(_NUMBER + 1).ljust(self.now)
        line += "total".rjust(_NUMBER + 1).ljust(self.total) if self.total else ""
        return Text(line + ("recent".rjust(self.sparkline + 1) if self.sparkline else ""), "dim")


def _common_reason(device: Device) -> Missing | None:
    """Why none of its rows has a number, if that is the same for all."""
    reasons = {reading.missing if reading.value is None else None for reading in device.readings}
    return reasons.pop() if len(reasons) == 1 else None


def _name(reading: Reading) -> str:
    """A sensor's label says more than its number does."""
    if reading.variant.startswith((f"{reading.name}/", f"{reading.name}:")):
        return reading.variant
    return f"{reading.name} ({reading.alias})" if reading.alias else reading.name


def _readable(value: float, unit: str, *, rate: bool) -> tuple[str, str]:
    base, factor = base_unit(unit)
    if base in _SYMBOLS:
        value, unit = converted(value, factor), (_RATE_SYMBOLS if rate else _SYMBOLS)[base]
        if unit == "s" and value >= 3600:
            value, unit = value / 3600, "h"
    elif rate:
        unit += "/s"
    number, prefixed = numbers.readable(value, unit)
    if prefixed == unit and abs(value) >= 1e6:  # a plain count, as in 12.3M
        number, size = numbers.readable(value, "B")
        number += size[:-1]
    return (number, prefixed) if len(number) <= _NUMBER else (f"{value:.2g}", unit)
