"""The screen of one device: each of its PMUs with its labels, figures and reasons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from pmuctl._api.text import some_of
from pmuctl._cli.top.entries import Entry, common_reason, stale_prefix, warnings_of
from pmuctl._cli.top.history import History
from pmuctl._cli.top.wording import NOTE, WARNING, Writer, in_base_unit, name_of, readable
from pmuctl._formats import numbers
from pmuctl._formats.text import shown_unit
from pmuctl._results.devices import Device, Line
from pmuctl._results.figure import Note

_NUMBER, _UNIT = 8, 6
_LONGEST_NAME = 36
_SHORTEST_SPARKLINE, _LONGEST_SPARKLINE = 6, 40


def history_key(part: Device, line: Line) -> object:
    return part.key, *line.key


class Details:
    """A narrow screen gives up sparklines first, and then totals."""

    def __init__(self, entry: Entry, writer: Writer, history: History, width: int) -> None:
        self._entry, self._writer, self._history, self._width = entry, writer, history, width
        lines = [line for part in entry.parts for line in part.lines]
        cell = 2 + _NUMBER + _UNIT
        self._now = max([cell, *(2 + _NUMBER + min(cell_len(each.row.unit), 16) for each in lines)])
        longest = max((cell_len(name_of(line.caption)) for line in lines), default=0)
        self._name = max(min(max(longest, 12), _LONGEST_NAME, width - 2 - self._now), 5)
        left = width - 2 - self._name - self._now
        counts = any(line.row.kind == "counter" for line in lines)
        self._total = cell if left >= cell and counts else 0
        room = (left - self._total - 1) // 3  # the rest is for remarks
        self._sparkline = min(room, _LONGEST_SPARKLINE) if room >= _SHORTEST_SPARKLINE else 0

    def heading(self) -> Text:
        line = "now".rjust(_NUMBER + 1).ljust(self._now)
        line += "total".rjust(_NUMBER + 1).ljust(self._total) if self._total else ""
        line += "recent".rjust(self._sparkline + 1) if self._sparkline else ""
        return self._writer.fitted(self._entry.name, 2 + self._name, "bold cyan").append(
            line, "bold"
        )

    def body(self) -> Iterator[Text]:
        for part in self._entry.parts:
            yield from self._part(part)
        # They come last, so that rows stay in place as reasons come and go.
        names: dict[str, list[str]] = {}
        for part in self._entry.parts:
            for line in () if common_reason(part) else part.lines:
                for reason in _reasons(line):
                    names.setdefault(reason, []).append(line.caption.name)
        if names:
            yield Text()
        for reason, those in names.items():
            yield from self._writer.wrapped(f"{some_of(those, 2)}: {reason}", self._width, NOTE)

    def _part(self, part: Device) -> Iterator[Text]:
        writer = self._writer
        yield writer.text(part.name, "cyan").append("  gone" * part.gone, WARNING)
        if labels := ", ".join(f"{name} {text}" for name, text in part.labels.items()):
            yield from writer.wrapped(labels, self._width, "dim", "  ")
        if why := common_reason(part):
            yield from writer.wrapped(str(why), self._width, NOTE, "  ")
        lines = sorted(part.lines, key=lambda line: not line.caption.headline)
        yield from (self._row(part, line) for line in lines)

    def _row(self, part: Device, line: Line) -> Text:
        writer, warnings = self._writer, ", ".join(warnings_of(line))
        text = writer.text("! " if warnings else "  ", WARNING)
        text.append(writer.fitted(name_of(line.caption), self._name, WARNING if warnings else ""))
        is_counter = line.row.kind == "counter"
        if line.current is not None:
            style = WARNING if warnings else "bold"
            text.append(self._cell(line.current, line, style, rate=is_counter))
        elif line.missing:
            text.append(numbers.placeholder(line.missing).rjust(self._now), NOTE)
        else:
            text.append("...".rjust(_NUMBER + 1), "dim")
        text.pad_right(2 + self._name + self._now - text.cell_len)
        if self._total and is_counter and line.value is not None:
            text.append(self._cell(line.value, line, "", rate=False))
        text.pad_right(2 + self._name + self._now + self._total - text.cell_len)
        if self._sparkline:
            past = self._history.sparkline(history_key(part, line), self._sparkline, line.row.unit)
            text.append(f" {past}", "green")
        if warnings:
            return text.append(writer.text(f" {stale_prefix(line)}{warnings}", WARNING))
        if line.missing and not common_reason(part):
            return text.append(writer.text(f" {line.missing.reason}", NOTE))
        pace = f"read every {line.row.every:g} s" if line.row.every else ""
        remarks = dict.fromkeys((*(note.label for note in _notes(line)), line.row.source, pace))
        text.append(writer.text(" " + "; ".join(filter(None, remarks)), "dim")).rstrip()
        return text

    def _cell(self, value: float, line: Line, style: str, *, rate: bool) -> Text:
        number, unit = readable(*in_base_unit(value, line.row, rate=rate))
        unit = shown_unit(unit, unicode=self._writer.unicode)
        return self._writer.text(f" {number:>{_NUMBER}} {unit}", style)


def _notes(line: Line) -> Sequence[Note]:
    return [note for figure in (line.now, line.level) if figure for note in figure.notes]


def _reasons(line: Line) -> list[str]:
    """In full, with their remedies. They hold no figures, so that rows share them."""
    causes = [f"{note.kind}: {note.why}" for note in _notes(line) if note.why]
    caveats = [note.label for note in _notes(line) if note.kind == "caveat"]
    return [str(line.missing)] if line.missing else list(dict.fromkeys((*causes, *caveats)))
