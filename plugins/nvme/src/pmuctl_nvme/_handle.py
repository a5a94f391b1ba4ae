"""Reads many events of one drive with one command for each page."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import cast

from pmuctl import DeviceLost, Event, Missing, ResolvedEvent
from pmuctl_nvme._admin import Command
from pmuctl_nvme._drive import Connection, Drive, Unavailable
from pmuctl_nvme._forms import Field, SentinelCheck
from pmuctl_nvme._pages import Page, Settings

# An event's index among the readings, its bytes in the page, and its sentinel with its check.
_Slot = tuple[int, slice, int | None, SentinelCheck | None]


class Handle:
    """Opening one sends only advertised commands. `outcomes` says which events cannot be read."""

    def __init__(self, drive: Drive, events: Sequence[Event], cleanup: ExitStack) -> None:
        self._drive = drive
        self._cleanup = cleanup
        self._connection: Connection | Missing | None = None
        self._pages: dict[Command, tuple[Page, list[_Slot]]] = {}
        self._plans: dict[object, Command | Missing] = {}
        self._count = 0
        self.outcomes = [self._add(event) for event in events]

    def _connect(self) -> Connection:
        """Opens the drive when an event first needs it, and remembers a failure."""
        if self._connection is None:
            try:
                self._connection = Connection(self._drive, self._cleanup)
            except Unavailable as error:
                self._connection = error.missing
        if isinstance(self._connection, Missing):
            raise Unavailable(self._connection)
        return self._connection

    def _plan(self, page: Page, settings: Settings, named: bool) -> Command | Missing:
        if missing := page.ruled_out(self._drive.controller):
            return missing
        try:
            command = page.command(self._connect(), settings)
            page.admit(self._connect(), command, named)
        except Unavailable as error:
            return error.missing
        return self._drive.refusal(command) or command

    def _add(self, event: Event) -> Missing | None:
        field: Field = event.state
        named = _names_its_page(event)
        key = field.page, named, *event.settings.items()
        if key not in self._plans:
            self._plans[key] = self._plan(field.page, cast(Settings, event.settings), named)
        command = self._plans[key]
        if isinstance(command, Missing):
            return command
        _, slots = self._pages.setdefault(command, (field.page, []))
        span = slice(field.offset, field.offset + field.size)
        slots.append((self._count, span, field.sentinel, field.check))
        self._count += 1
        return None

    def read(self) -> list[int | Missing]:
        """The raw value of each event that opened."""
        readings: list[int | Missing] = [0] * self._count
        from_bytes = int.from_bytes
        for command, (page, slots) in self._pages.items():
            data = self._connect().fetch(command)
            if not isinstance(data, Missing):
                data = page.contents(data, command)
                if isinstance(data, Missing) and data.unsupported:  # another vendor's page
                    self._drive.rejected[command] = data
            if isinstance(data, Missing):
                for slot in slots:
                    readings[slot[0]] = data
                continue
            for index, span, sentinel, check in slots:
                readings[index] = value = from_bytes(data[span], "little")
                if value == sentinel and check:
                    readings[index] = check(data, self._drive.controller, command.nsid) or value
        return readings


def _names_its_page(event: Event) -> bool:
    """Whether the user named its page, by prefix or config, and not only through a wildcard."""
    if not isinstance(event, ResolvedEvent):
        return False
    return event.origin[0] is None or f"{event.state.page.prefix}_" in event.text.lower()


def probe_support(drive: Drive, events: Sequence[Event]) -> Sequence[Missing | None]:
    """For each event, why it cannot be counted on this drive, or None."""
    try:
        with ExitStack() as cleanup:
            return Handle(drive, events, cleanup).outcomes
    except DeviceLost as error:
        lost = Missing(error.reason, error.remedy)
        return [event.state.page.ruled_out(drive.controller) or lost for event in events]
