"""The reasons for missing and doubtful numbers, each said once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._results.figure import Figure, Note, State

_REMEMBERED = 100_000
#: Their labels hold amounts, which differ between an interval and the total.
_WITH_AMOUNTS = ("uncertain", "window")

#: A row's name, and what is the matter with it.
Trouble = tuple[str, Note]


def no_number(why: Missing) -> Note:
    return Note("missing", "not supported" if why.unsupported else "not counted", why)


def troubles_in(
    figures: Iterable[Figure], *, idle: bool = True, pending: bool = True
) -> Iterator[Trouble]:
    """Less the lasting notes. A metric does not repeat the reason of an event before it."""
    of_events = set()
    for figure in figures:
        if figure.missing and figure.missing.pending and not pending:
            continue
        if figure.missing and (idle or figure.state is not State.IDLE):
            notes = [no_number(figure.missing)]
        else:
            notes = [note for note in figure.notes if note.kind not in ("narrowed", "caveat")]
        for note in notes:
            if figure.row.kind != "metric":
                of_events.add(note.why)
            if figure.row.kind != "metric" or note.why not in of_events:
                yield figure.row.name, note


class Notes:
    def __init__(self) -> None:
        self._said: set[tuple[str, str, Missing | None]] = set()

    def news(self, troubles: Iterable[Trouble], titles: Mapping[str, str] = {}) -> list[str]:
        """A line for each reason that has not been given for those rows before."""
        names: dict[Note, list[str]] = {}
        for name, note in troubles:
            key = name, note.kind, note.why
            if key not in self._said and len(self._said) < _REMEMBERED:
                self._said.add(key)
                names.setdefault(note, []).append(titles.get(name, name))
        return [f"{some_of(those)}: {note}" for note, those in names.items()]

    def forget_amounts(self) -> None:
        self._said = {key for key in self._said if key[1] not in _WITH_AMOUNTS}
