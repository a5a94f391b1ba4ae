"""Reads many events of one drive with one command for each page."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import cast

from pmuctl import DeviceLost, Event, Missing, ResolvedEvent
from pmuctl_nvme._admin import Command
from pmuctl_nvme._drive import Connection, Drive, Unavailable
from pmuctl_nvme._facts import Fact, Reader
from pmuctl_nvme._log import Log, Value
from pmuctl_nvme._pages import SMART, Page, Settings
from pmuctl_nvme._vendor import OCP


class Handle:
    """Opening one sends only advertised commands. `outcomes` says which events cannot be read."""

    def __init__(self, drive: Drive, events: Sequence[Event], cleanup: ExitStack) -> None:
        self._drive = drive
        self._cleanup = cleanup
        self._connection: Connection | Missing | None = None
        self._logs: dict[Command, Log] = {}
        self._plans: dict[object, Command | Missing] = {}
        #: Each reader, with its index in the readings.
        self._facts: list[tuple[int, Reader]] = []
        self._count = 0
        self._lock = threading.Lock()
        self._inode = self._folder_inode()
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
        add = self._add_fact if isinstance(event.state, Fact) else self._add_field
        missing = add(event)
        self._count += missing is None
        return missing

    def _add_fact(self, event: Event) -> Missing | None:
        try:
            reader = event.state.open(self._drive.controller, self._connect, self._cleanup)
        except Unavailable as error:
            return error.missing
        if isinstance(reader, Missing):
            return reader
        self._facts.append((self._count, reader))
        return None

    def _add_field(self, event: Event) -> Missing | None:
        page, named = event.state.page, _names_its_page(event)
        key = page, named, *event.settings.items()
        if key not in self._plans:
            self._plans[key] = self._plan(page, cast(Settings, event.settings), named)
        command = self._plans[key]
        if isinstance(command, Missing):
            return command
        if command not in self._logs:
            self._logs[command] = Log(self._connect(), page, command)
        self._logs[command].add(self._count, event)
        return None

    def follow_freshness(self) -> None:
        """Makes the readings say how old they may be."""
        # SMART is read first: where the kernel counts no traffic, the OCP log is compared with it.
        logs = self._logs
        self._logs = {
            key: logs[key] for key in sorted(logs, key=lambda k: logs[k].page is not SMART)
        }
        lagging = [log for log in self._logs.values() if log.can_lag]
        if not lagging:
            return
        is_ocp = any(log.page is OCP for log in logs.values()) or OCP.is_on(self._connect())
        for log in lagging:
            log.follow_freshness(may_lag=is_ocp)
        if is_ocp and any(log.kernel and log.kernel.now() for log in lagging):
            from pmuctl_nvme._prober import Prober

            prober = Prober(lagging, self._lock, self._drive.controller.host.clock)
            prober.start()
            self._cleanup.callback(prober.stop)

    def read(self) -> list[Value]:
        """The raw value of each event that opened."""
        controller = self._drive.controller
        readings: list[Value] = [0] * self._count
        for place, reader in self._facts:
            readings[place] = reader()
        if self._facts and self._folder_inode() != self._inode:
            raise DeviceLost(f"{controller.name} was removed or has failed")
        smart = None
        with self._lock:
            for log in self._logs.values():
                log.read_into(readings, smart.host_traffic() if smart and log.page is OCP else None)
                smart = log if log.page is SMART else smart
        return readings

    def _folder_inode(self) -> int | None:
        """It changes when another controller takes the number."""
        try:
            return os.stat(self._drive.controller.folder).st_ino
        except OSError:
            return None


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
        return [
            lost if isinstance(state, Fact) else state.page.ruled_out(drive.controller) or lost
            for state in (event.state for event in events)
        ]
