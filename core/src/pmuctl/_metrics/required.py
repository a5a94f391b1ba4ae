"""The events that must be counted for expressions to have values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from pmuctl._api.errors import EventError, ExpressionError, UnknownEventError
from pmuctl._api.events import ResolvedEvent
from pmuctl._metrics.program import Input, Program
from pmuctl._resolve.events import counted, given_name
from pmuctl._resolve.suggestions import did_you_mean


class EventNames(Protocol):
    def events(self, name: str, pmu: str) -> list[ResolvedEvent]:
        """What a name means in an expression of that PMU. Raises `EventError`."""

    def known_names(self) -> set[str]:
        """Those of the metrics and groups, for a suggestion."""


class RequiredEvents:
    """Adds to `events` what programs read, sharing the events that are there already."""

    def __init__(self, names: EventNames, events: list[ResolvedEvent]) -> None:
        self.events = events
        #: By an event's index: the names by which expressions call it.
        self.keys: dict[int, list[str]] = {}
        #: The indexes of the events that only metrics need which are shown in their place.
        self.hidden: set[int] = set()
        self._names = names
        self._labels = {event.label for event in events if event.label != event.text}
        self._labels.update(filter(None, map(given_name, events)))
        self._met: dict[tuple[str, str], list[int]] = {}
        self._rows: dict[object, int] = {}
        for index, row in by_row(events):
            self._rows.setdefault(_signature(row), index)

    def add(self, program: Program) -> dict[int, list[str]]:
        """Returns the names by which the program reads each row, by its first event's index."""
        read: dict[int, list[str]] = {}
        for wanted in program.inputs:
            if wanted.name in self._labels and "/" not in wanted.name:
                for index, row in by_row(self.events):
                    if wanted.name in (row[0].label, given_name(row[0])):
                        read.setdefault(index, []).append(wanted.name)
                continue  # named by name=
            key = wanted.name, wanted.pmu
            if key not in self._met:
                rows = by_row(self._resolve(wanted, program))
                self._met[key] = [self._index_of(row, wanted.name) for _, row in rows]
            if not program.formula.overview and wanted not in program.hidden_inputs:
                self.hidden.difference_update(self._met[key])
            for index in self._met[key]:
                read.setdefault(index, []).append(wanted.name)
        return read

    def _index_of(self, row: list[ResolvedEvent], name: str) -> int:
        index = self._rows.setdefault(_signature(row), len(self.events))
        if index == len(self.events):
            self.events += row
            self.hidden.add(index)
        self.keys.setdefault(index, []).append(name)
        return index

    def _resolve(self, wanted: Input, program: Program) -> list[ResolvedEvent]:
        try:
            return self._names.events(wanted.name, wanted.pmu)
        except EventError as error:
            text, position = program.written_at[wanted]
            remedy = error.remedy
            after, phase = text[position + len(wanted.name) :], wanted.name.partition(":")
            if after[:1] == "-" and after[1:2].isalpha():
                remedy = r"write a '-' in a name as '\-', as in task\-clock"
            elif phase[2] and not position and program.formula.name.startswith("assert "):
                remedy = f"for a phase, write a space after '{phase[0]}:'; otherwise {remedy}"
            elif (
                "/" not in wanted.name
                and isinstance(error, UnknownEventError)
                and not error.similar
            ):
                remedy = did_you_mean(wanted.name, self._names.known_names()) or remedy
            raise ExpressionError(error.reason, remedy, position=position, text=text) from None


def by_row(events: Sequence[ResolvedEvent]) -> list[tuple[int, list[ResolvedEvent]]]:
    """The events that make up each row, with the index of its first."""
    rows: list[tuple[int, list[ResolvedEvent]]] = []
    for index, event in enumerate(events):
        if event.merge is not None and rows and rows[-1][1][0].merge == event.merge:
            rows[-1][1].append(event)
        else:
            rows.append((index, [event]))
    return rows


def _signature(row: list[ResolvedEvent]) -> object:
    """Equal for rows that count the same thing."""
    return tuple((event.pmu, counted(event)) for event in row)
