"""The reasons for missing and partial numbers, each said once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._formats.text import some_of
from pmuctl._measure.tick import Tick
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Outcome

_REMEMBERED = 100_000

#: A row's name, what is the matter with it (`partial`, or empty for no number), and why.
Trouble = tuple[str, str, Missing]


def troubles_in(sheet: Sheet, tick: Tick, outcomes: Sequence[Outcome]) -> Iterator[Trouble]:
    rows = sheet.rows
    shown = set()
    if tick.partial or 0 in tick.running or tick.ranges:
        for number, raw in enumerate(tick.raws):
            if rows[number].hidden:
                continue
            if isinstance(raw, Missing):
                shown.add(raw)
                yield rows[number].name, "", raw
            elif number in tick.partial:
                shown.add(tick.partial[number])
                yield rows[number].name, "partial", tick.partial[number]
    for figure, (value, partial, _) in zip(sheet.figures, outcomes, strict=True):
        why = value if isinstance(value, Missing) else partial
        if why is not None and why not in shown:
            yield figure.row.name, "" if why is value else "partial", why


class Notes:
    def __init__(self) -> None:
        self._said: set[Trouble] = set()

    def news(self, troubles: Iterable[Trouble]) -> list[str]:
        """A line for each reason that has not been given for those rows before."""
        names: dict[tuple[str, Missing], list[str]] = {}
        for name, state, why in troubles:
            if (name, state, why) not in self._said and len(self._said) < _REMEMBERED:
                self._said.add((name, state, why))
                names.setdefault((state, why), []).append(name)
        lines = []
        for (state, why), those in names.items():
            state = state or ("not supported" if why.unsupported else "not counted")
            lines.append(f"{some_of(those)}: {state}: {why}")
        return lines
