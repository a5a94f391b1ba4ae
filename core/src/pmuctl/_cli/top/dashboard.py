"""The screen of `pmuctl top`: what stays in view, what scrolls, and what the keys do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._cli.top.cells import HIGHEST, NOTED, UNCERTAIN, Cell, Column, cells_of, heading_of
from pmuctl._cli.top.details import Details, history_key
from pmuctl._cli.top.entries import Entry, entries
from pmuctl._cli.top.history import History
from pmuctl._cli.top.tables import MISSING, Tables
from pmuctl._cli.top.wording import NOTE, WARNING, Writer
from pmuctl._plugins.registry import DeviceKey
from pmuctl._results.devices import Devices

_MOST_WARNING_LINES = 3
_SHORTEST_TITLE = 13
_FAR = 1 << 30
#: By key: the lines and the pages that it moves.
_MOVES = {
    **dict.fromkeys(("down", "j"), (1, 0)),
    **dict.fromkeys(("up", "k"), (-1, 0)),
    **dict.fromkeys(("page down", " "), (0, 1)),
    **dict.fromkeys(("page up", "b"), (0, -1)),
    **dict.fromkeys(("end", "G"), (_FAR, 0)),
    **dict.fromkeys(("home", "g"), (-_FAR, 0)),
}
_OPENING, _CLOSING = ("enter", "right", "l"), ("enter", "left", "h", "escape", "backspace")
_LEGEND = {
    MISSING: "missing",
    UNCERTAIN: "uncertain",
    HIGHEST: "highest of its parts",
    NOTED: "has a note",
}


class _Shown(NamedTuple):
    """A line that scrolls."""

    text: Text
    #: For a row of a table: its device, and the table's heading.
    entry: Entry | None = None
    heading: Text | None = None


class Dashboard:
    """`named` is whether the user chose the rows."""

    def __init__(self, title: str, *, named: bool, unicode: bool) -> None:
        self._title, self._named = title, named
        self._writer, self._history = Writer(unicode=unicode), History(unicode=unicode)
        self._tables = Tables(self._writer, self._history, named=named)
        self._rows: list[tuple[Entry, dict[Column, Cell]]] = []
        self._lacking: Sequence[Missing] = ()
        self._notices: list[str] = []
        #: The chosen device, and which of its rows if its table goes on in further ones.
        self._chosen: Entry | None = None
        self._repeat = 0
        self._is_open = False
        #: The device of each row that was last drawn.
        self._order: list[Entry] = []
        #: The first line in view: of the tables, and of the details.
        self._top = self._details_top = 0
        self._page = 1

    @property
    def detailed(self) -> frozenset[DeviceKey]:
        return self._chosen.keys if self._chosen and self._is_open else frozenset()

    def update(self, devices: Devices, notices: list[str]) -> None:
        found = entries(devices, [entry for entry, _ in self._rows])
        self._rows = [(entry, cells_of(entry, named=self._named)) for entry in found]
        self._lacking, self._notices = devices.lacking, notices
        headings = dict.fromkeys(map(heading_of, devices.captions))
        self._tables.places = {heading: place for place, heading in enumerate(headings)}
        values = {cell.key: cell.value for _, cells in self._rows for cell in cells.values()}
        values |= {history_key(p, line): line.current for p in devices.all for line in p.lines}
        self._history.add(values)
        if self._chosen is None:
            # A table of one row would only hide what was asked for.
            self._is_open = self._named and len(found) == 1
            self._chosen = next(iter(found), None)
        elif again := [entry for entry in found if entry.keys & self._chosen.keys]:
            self._chosen = again[0]
        else:
            place = min(self._place(), len(found) - 1)
            self._chosen, self._is_open = found[place] if found else None, False

    def press(self, key: str) -> None:
        lines, pages = _MOVES.get(key, (0, 0))
        lines += pages * self._page
        if key in (_CLOSING if self._is_open else _OPENING):
            self._is_open, self._details_top = not self._is_open and bool(self._chosen), 0
        elif self._is_open:
            self._details_top = max(self._details_top + lines, 0)
        elif lines:
            wanted = self._place() + lines
            place = max(min(wanted, len(self._order) - 1), 0)
            # Past the last row there are notes to scroll to.
            self._top = max(self._top + (lines if pages else wanted - place), 0)
            if self._order:
                self._chosen = self._order[place]
                self._repeat = self._places().index(place)

    def _places(self) -> list[int]:
        keys = self._chosen.keys if self._chosen else frozenset()
        return [place for place, entry in enumerate(self._order) if entry.keys & keys]

    def _place(self) -> int:
        """Which row has the cursor."""
        places = self._places() or [0]
        return places[min(self._repeat, len(places) - 1)]

    def lines(self, width: int, height: int) -> list[Text]:
        """At most `height` lines, none wider than `width`."""
        warnings = self._warnings(min(_MOST_WARNING_LINES, (height - 2) // 4))
        room = max(height - 1 - len(warnings), 1)
        if self._is_open and self._chosen:
            body, top, count = self._details(self._chosen, width, room)
            keys = "Esc goes back, q quits"
        else:
            body, top, count = self._overview(width, room)
            keys = "Enter for details, q quits"
        if count > self._page:
            keys = f"{top + 1}-{top + self._page} of {count}, arrows scroll, {keys}"
        elif not self._is_open:
            keys = f"arrows choose, {keys}"
        while len(keys) + 2 + _SHORTEST_TITLE > width and ", " in keys:
            keys = keys.partition(", ")[2]
        title = self._writer.fitted(self._title, max(width - len(keys) - 2, _SHORTEST_TITLE))
        bar = Text(f"{title.plain}  {keys}", "reverse")
        return [self._writer.cut(line, width) for line in [bar, *warnings, *body][:height]]

    def _warnings(self, most: int) -> list[Text]:
        """They stay in view, wherever their rows are."""
        warned = [(e.name, "; ".join(words)) for e, _ in self._rows if (words := e.warnings())]
        found = [f"! {name}: {words}" for name, words in warned]
        if len(found) > most:
            shown = max(most - 1, 0)
            found[shown:] = [f"! warnings on {', '.join(name for name, _ in warned[shown:])}"]
        return [self._writer.text(each, WARNING) for each in found[:most]]

    def _details(self, entry: Entry, width: int, room: int) -> tuple[list[Text], int, int]:
        """The lines in view, the number of the first, and how many there are."""
        details = Details(entry, self._writer, self._history, width)
        body, fixed = list(details.body()), [details.heading()][: room - 1]
        self._page = page = room - len(fixed)
        self._details_top = top = min(self._details_top, max(len(body) - page, 0))
        return [*fixed, *body[top : top + page]], top, len(body)

    def _overview(self, width: int, room: int) -> tuple[list[Text], int, int]:
        """As `_details`."""
        tables = list(self._tables.draw(self._rows, width))
        marks = {mark for table in tables for mark in table.marks}
        legend = "   ".join(f"{mark} {words}" for mark, words in _LEGEND.items() if mark in marks)
        fixed = [Text(f"  {legend}", "dim")] if legend and room > 8 else []
        self._page = page = room - len(fixed)

        blocks = [
            [_Shown(table.heading), *(_Shown(text, e, table.heading) for e, text in table.rows)]
            for table in tables
        ]
        blocks += filter(None, [list(map(_Shown, self._notes(width)))])
        gap = [_Shown(Text())] if sum(map(len, blocks)) + len(blocks) - 1 <= page else []
        body = [line for block in blocks for line in (*gap, *block)][len(gap) :]

        self._order = [line.entry for line in body if line.entry]
        top = min(self._top, max(len(body) - page, 0))
        cursor = None
        if numbers := [number for number, line in enumerate(body) if line.entry]:
            cursor = numbers[self._place()]
            marked = Text(">").append(body[cursor].text[1:])
            marked.stylize("reverse", 0, 2 + len(self._order[self._place()].name))
            body[cursor] = body[cursor]._replace(text=marked)
            if cursor != numbers[-1]:
                top = min(top, max(cursor - 1, 0))  # the line above it may become a heading
            top = max(top, cursor - page + 1)
        self._top = top
        shown = [line.text for line in body[top : top + page]]
        if shown and top != cursor and (heading := body[top].heading):
            shown[0] = heading if shown[1:] and body[top + 1].entry else Text()
        return [*shown, *fixed], top, len(body)

    def _notes(self, width: int) -> Iterator[Text]:
        """They come last, so that rows stay in place as reasons come and go."""
        names: dict[Missing, list[str]] = {}
        for entry, _ in self._rows:
            for why in entry.failures():
                names.setdefault(why, []).append(entry.name)
        notes = [f"{some_of(those, 2)}: {why}" for why, those in names.items()]
        notes += [f"no device: {why}" for why in self._lacking]
        for note in (*self._notices, *notes):
            yield from self._writer.wrapped(note, width, NOTE)
