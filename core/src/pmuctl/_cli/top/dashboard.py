"""The screen of `pmuctl top`. Text never passes through Rich's markup."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import attrs
from rich.cells import cell_len
from rich.text import Text

from pmuctl._api.readings import Missing
from pmuctl._api.text import printable
from pmuctl._cli.top.history import LONGEST, History
from pmuctl._formats import numbers
from pmuctl._formats.text import shown_unit, some_of
from pmuctl._formats.units import base_unit, converted
from pmuctl._results.devices import Device, Devices, Line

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
        self._devices: list[Device] = []
        self._lacking: Sequence[Missing] = ()
        self._notices: list[str] = []
        self._top = 0
        self._page = 1

    def update(self, devices: Devices, notices: list[str]) -> None:
        self._devices = [
            attrs.evolve(each, lines=[line for line in each.lines if _is_shown(line)])
            for each in devices.all
            if each.gone or any(map(_is_shown, each.lines))
        ]
        self._lacking, self._notices = devices.lacking, notices
        self._history.add(self._devices)

    def scroll(self, lines: int = 0, pages: int = 0) -> None:
        self._top = max(self._top + lines + pages * self._page, 0)

    def lines(self, width: int, height: int) -> list[Text]:
        """At most `height` lines, none wider than `width`."""
        columns = _Columns(self._devices, width)
        fixed = [*self._warnings(), columns.headings()][-max(height - 2, 0) :] if height > 2 else []
        body: list[Text] = []
        for device in self._devices:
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
            f"! {device.name} {line.caption.name}: {', '.join(_warnings(line))}"
            for device in self._devices
            for line in device.lines
            if _warnings(line)
        ]
        if len(found) > _MOST_WARNING_LINES:
            shown = _MOST_WARNING_LINES - 1
            found[shown:] = [f"! and {len(found) - shown} more warnings"]
        return [Text(self._safe(each), _WARNING) for each in found]

    def _device(self, device: Device, columns: _Columns, width: int) -> Iterator[Text]:
        heading = Text()
        heading.append(self._safe(device.name), "bold cyan")
        if device.gone:
            heading.append("  gone", _WARNING)
        yield heading.append(self._safe("  " + "  ".join(device.labels.values())), "dim")

        if why := _common_reason(device):
            about = "" if device.lines[1:] else f"{device.lines[0].caption.name}: "
            text = f"{about}{numbers.placeholder(why)} {why}"
            yield from self._wrapped(text, width, "yellow", "  ")
        else:
            yield from (self._row(device, line, columns) for line in device.lines)

    def _notes(self, width: int) -> Iterator[Text]:
        """They come last, so that rows stay in place as reasons come and go."""
        names: dict[Missing, list[str]] = {}
        for device in self._devices:
            for line in () if _common_reason(device) else device.lines:
                if line.missing:
                    names.setdefault(line.missing, []).append(f"{device.name} {line.caption.name}")
        notes = [f"{some_of(those, 2)}: {why}" for why, those in names.items()]
        notes += [f"no device: {why}" for why in self._lacking]
        if notes or self._notices:
            yield Text()
        for note in (*self._notices, *notes):
            yield from self._wrapped(note, width, "yellow")

    def _row(self, device: Device, line: Line, columns: _Columns) -> Text:
        name = Text(self._safe(_name(line)), _WARNING if _warnings(line) else "")
        name.truncate(columns.name, overflow="ellipsis" if self._unicode else "crop", pad=True)
        text = Text()
        text.append("! " if _warnings(line) else "  ", _WARNING).append(name)
        now = line.current
        if now is not None:
            style = _WARNING if _warnings(line) else "bold"
            text.append(self._cell(now, line, rate=line.row.kind == "counter"), style)
        elif line.missing:
            text.append(numbers.placeholder(line.missing).rjust(columns.now), "yellow")
        else:
            text.append("...".rjust(_NUMBER + 1).ljust(columns.now), "dim")
        text.pad_right(2 + columns.name + columns.now - text.cell_len)
        if columns.total:
            total = line.value if line.row.kind == "counter" else None
            text.append("" if total is None else self._cell(total, line, rate=False))
            text.pad_right(2 + columns.name + columns.now + columns.total - text.cell_len)
        if columns.sparkline:
            past = self._history.sparkline(device, line, columns.sparkline, unicode=self._unicode)
            text.append(f" {past}", "green")
        if _warnings(line):
            text.append(self._safe(f" {', '.join(_warnings(line))}"), _WARNING)
        elif _remark(line) and now is not None:
            text.append(self._safe(f" {_remark(line)}"), "dim")
        return text

    def _cell(self, value: float, line: Line, *, rate: bool) -> str:
        number, unit = _readable(value, line.row.unit, rate=rate)
        return f" {number:>{_NUMBER}} {self._safe(shown_unit(unit, unicode=self._unicode))}"


class _Columns:
    """The widths of the columns. A narrow screen gives up sparklines first, and then totals."""

    def __init__(self, devices: Sequence[Device], width: int) -> None:
        lines = [line for device in devices for line in device.lines]
        cell = 2 + _NUMBER + _UNIT
        self.now = max([cell, *(2 + _NUMBER + min(cell_len(line.row.unit), 16) for line in lines)])
        longest = max((cell_len(_name(line)) for line in lines), default=0)
        self.name = max(min(longest, 36, width - 2 - self.now), 5)
        left = width - 2 - self.name - self.now
        self.total = (
            cell if left >= cell and any(line.row.kind == "counter" for line in lines) else 0
        )
        left -= self.total + 1
        # Remarks get what is left of a wide screen; warnings are also listed above the rows.
        remarks = max(
            (cell_len(", ".join(_warnings(line)) or _remark(line)) for line in lines), default=0
        )
        room = max(left - remarks - 1, left // 2) if remarks else left
        self.sparkline = min(room, LONGEST) if room >= _SHORTEST_SPARKLINE else 0

    def headings(self) -> Text:
        line = " " * (2 + self.name) + "now".rjust(_NUMBER + 1).ljust(self.now)
        line += "total".rjust(_NUMBER + 1).ljust(self.total) if self.total else ""
        return Text(line + ("recent".rjust(self.sparkline + 1) if self.sparkline else ""), "dim")


def _warnings(line: Line) -> list[str]:
    level, limit = line.level, line.caption.warn_above
    if level is None or level.raw is None or level.value is None:
        return []
    above = [f"above {limit:g}"] if limit is not None and level.value > limit else []
    return [*numbers.set_bits(level.raw, line.row.bit_names), *above]


def _is_shown(line: Line) -> bool:
    return not line.caption.quiet or bool(_warnings(line))


def _remark(line: Line) -> str:
    notes = [*(line.now.notes if line.now else ()), *(line.level.notes if line.level else ())]
    labels = dict.fromkeys((*(note.label for note in notes), line.row.source))
    return "; ".join(filter(None, labels))


def _common_reason(device: Device) -> Missing | None:
    """Why none of its rows has a number, if that is the same for all."""
    reasons = {line.missing if line.value is None else None for line in device.lines}
    return reasons.pop() if len(reasons) == 1 else None


def _name(line: Line) -> str:
    """A sensor's label says more than its number does."""
    if line.caption.variant.startswith((f"{line.caption.name}/", f"{line.caption.name}:")):
        return line.caption.variant
    return (
        f"{line.caption.name} ({line.caption.alias})" if line.caption.alias else line.caption.name
    )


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
