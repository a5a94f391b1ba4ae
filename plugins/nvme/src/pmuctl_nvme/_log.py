"""Reads the events of one log page with one command."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl import Event, Lagging, Missing, Reset
from pmuctl_nvme._admin import Command
from pmuctl_nvme._drive import Connection
from pmuctl_nvme._forms import Field
from pmuctl_nvme._freshness import (
    LONGEST_LAG,
    Age,
    Freshness,
    KernelTraffic,
    OcpFreshness,
    Sighting,
    SmartFreshness,
    Traffic,
    smart_traffic,
)
from pmuctl_nvme._limits import Limit, limit_of
from pmuctl_nvme._pages import SMART, Page
from pmuctl_nvme._vendor import OCP

Value = int | Missing | Reset | Lagging

_CMIC, _CMIC_SEVERAL = (76, 1), 0b11  # of Identify Controller: several ports or controllers
_TRAFFIC = "link", "media", "commands"
_IMPOSSIBLE = Missing("the drive gave an impossible value: over 2000 °C, or over 100%")
_CAUGHT_UP = Missing("the drive refreshed its log late, and added traffic from before the start")


class _Slot(NamedTuple):
    #: Its index in the handle's readings.
    place: int
    field: Field
    span: slice
    limit: Limit | None


class Log:
    def __init__(self, connection: Connection, page: Page, command: Command) -> None:
        self.page, self.command = page, command
        self.freshness: Freshness | None = None
        self.kernel: KernelTraffic | None = None
        self._data = b""
        self._connection = connection
        self._clock = connection.controller.host.clock
        self._slots: list[_Slot] = []
        #: By index, for counters with a limit: the last value, and its earliest possible time.
        self._last: dict[int, tuple[int, float]] = {}
        self._age: Age | None = None
        self._read_at = 0.0

    def add(self, place: int, event: Event) -> None:
        field: Field = event.state
        span = slice(field.offset, field.offset + field.size)
        self._slots.append(_Slot(place, field, span, limit_of(event, self._connection.controller)))

    @property
    def can_lag(self) -> bool:
        return self.page in (SMART, OCP) and not all(slot.field.is_live for slot in self._slots)

    def follow_freshness(self, *, may_lag: bool) -> None:
        self.kernel = kernel = KernelTraffic(self._connection.controller, self.command.nsid)
        if not (may_lag or kernel.now()):
            return  # nothing could show it to be behind
        kind = SmartFreshness if self.page is SMART else OcpFreshness
        self.freshness = kind(
            may_lag=may_lag,
            may_overstate_writes=kernel.may_overstate_writes,
            is_shared=bool(self._connection.identified(*_CMIC) & _CMIC_SEVERAL),
        )

    def fetch(self, witness: Traffic | None = None, *, is_reading: bool = False) -> bytes | Missing:
        """`witness` is the SMART log's traffic, which is used if the kernel counts none."""
        freshness, connection = self.freshness, self._connection
        kernel = self.kernel if freshness else None
        before, began = kernel and kernel.now(), self._clock() / 1e9
        data = connection.fetch(self.command)
        if not isinstance(data, Missing):
            data = self.page.contents(data, self.command)
            if isinstance(data, Missing) and data.unsupported:
                connection.drive.rejected[self.command] = data
        self._read_at, self._age = self._clock() / 1e9, None
        if isinstance(data, Missing):
            return data
        self._data = data
        if freshness and kernel:
            after = before and kernel.now()
            seen = Sighting(began, self._read_at, data, before or witness, after or witness)
            self._age = freshness.age(seen, is_reading=is_reading)
        return data

    def host_traffic(self) -> Traffic | None:
        """As a SMART log last gave it."""
        return smart_traffic(self._data) if self._data else None

    def read_into(self, readings: list[Value], witness: Traffic | None) -> None:
        data = self.fetch(witness, is_reading=True)
        if isinstance(data, Missing):
            for slot in self._slots:
                readings[slot.place] = data
            return
        age, has_caught_up = self._age, self.freshness and self.freshness.has_caught_up
        for place, field, span, limit in self._slots:
            readings[place] = value = int.from_bytes(data[span], "little")
            if value in field.sentinels and (
                why := field.check(data, self._connection.controller, self.command.nsid)
            ):
                readings[place] = why
            elif field.highest and value > field.highest:
                readings[place] = _IMPOSSIBLE
            elif has_caught_up:
                readings[place] = Reset(value, _CAUGHT_UP)
            elif limit and self._breaks(limit, place, value):
                readings[place] = Reset(value, limit.why)
            elif age is not None and not field.is_live:
                is_stale = age.stale or (age.leaves_traffic_out and field.bound in _TRAFFIC)
                readings[place] = Lagging(value, age.seconds, is_stale, age.period)

    def _breaks(self, limit: Limit, place: int, value: int) -> bool:
        last = self._last.get(place)
        lag = max(self._age.seconds if self._age else 0, LONGEST_LAG if limit.may_jump else 1)
        self._last[place] = value, self._read_at - lag
        return last is not None and value - last[0] - 1 > limit.raw_rate * (self._read_at - last[1])
