"""The latest figures of a watch, device by device, for `top` and `export`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import time
from typing import NamedTuple

import attrs

from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._plugins.registry import DeviceKey
from pmuctl._results.figure import Figure, State
from pmuctl._results.physical import PhysicalDevice, by_pmu, physical_devices
from pmuctl._results.stream import Consumer
from pmuctl._results.table import Table
from pmuctl._results.view import View
from pmuctl._results.warnings import can_warn

_MOST_GONE = 256
_NO_PMU: DeviceKey = ("", "")


class Caption(NamedTuple):
    """How a row is shown under its device."""

    #: The event's or metric's own name, or the one given by `name=`.
    name: str
    #: The event with its terms and modifiers, where it has any.
    variant: str = ""
    #: A device's other name for the event, such as a sensor's label.
    alias: str = ""
    description: str = ""
    #: Whether it is a metric that the user wrote.
    typed: bool = False
    #: As for an `Event`, if the row was chosen for that.
    headline: bool | str = False
    #: As for an `Event`.
    passive: bool = False


class WatchedTable(Table):
    """A table with what is known of its devices."""

    #: By row, for those that are to be shown.
    captions: Mapping[int, Caption]
    #: Every device that is present, by its PMU's name.
    pmus: Mapping[str, tuple[DeviceKey, Pmu]]
    #: Whether the user chose the rows, who is then told of those that are unsupported.
    named: bool
    #: Why there is no device to show, if there is none.
    lacking: Sequence[Missing]


class Line(NamedTuple):
    """An event or a metric on one device."""

    row: Row
    caption: Caption
    #: A counter's rate, a gauge's level or a metric; None until there is a second reading.
    now: Figure | None = None
    #: As `now`, but for a counter its total: a device's own, or else since the start.
    level: Figure | None = None
    #: The latest `level` that had a number, if it is a row that can warn.
    known: Figure | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        """The same for the same figure of a device, at any tick."""
        return self.caption.name, self.caption.variant, self.row.kind

    @property
    def missing(self) -> Missing | None:
        """Why it has no `value` or no `current`. None if all that it lacks is a second reading."""
        now = self.now and (self.now.missing or self.now.cause("partial"))
        return (self.level and self.level.missing) or now or None

    @property
    def current(self) -> float | None:
        """A partial one is left out, as the next read gives a whole one."""
        return self.now.value if self.now and self.now.state is not State.PARTIAL else None

    @property
    def value(self) -> float | None:
        if self.row.kind != "counter":
            return self.current
        return self.level.value if self.level else None


@attrs.define(kw_only=True)
class Device:
    """A PMU. Metrics that belong to none have a device whose key is empty."""

    key: DeviceKey
    name: str
    labels: Mapping[str, str] = attrs.field(factory=dict)
    lines: list[Line] = attrs.field(factory=list)
    pmu: Pmu | None = None
    #: What it is a part of; None if it stands for the whole machine.
    physical: PhysicalDevice | None = None
    #: Those of all that device's PMUs, also of those with no rows.
    related: frozenset[DeviceKey] = frozenset()
    #: Whether its latest read gave any number.
    up: bool = False
    gone: bool = False
    #: Whether it only stands in for hardware that is not there, or for no PMU at all.
    stand_in: bool = False
    #: For how long its latest read was waited for.
    read_seconds: float | None = None
    #: When it last gave a number, in seconds since 1970.
    read_at: float | None = None

    @property
    def distinct_lines(self) -> list[Line]:
        """Each figure once, though an event may have been asked for twice."""
        return list({line.key: line for line in self.lines}.values())


class Devices(Consumer):
    """A device that has gone stays, as gone, for `linger` seconds."""

    def __init__(self, clock: Callable[[], int], linger: float) -> None:
        self._clock, self._linger = clock, linger
        self._present: dict[DeviceKey, Device] = {}
        #: The devices that have gone, each with when it did.
        self._gone: dict[DeviceKey, tuple[float, Device]] = {}
        self.lacking: Sequence[Missing] = ()
        #: Those that are present, in the order in which to show them.
        self.physical: Sequence[PhysicalDevice] = ()

    @property
    def all(self) -> list[Device]:
        return [*self._present.values(), *(device for _, device in self._gone.values())]

    @property
    def captions(self) -> Iterable[Caption]:
        """In the order in which they were asked for."""
        return self._table.captions.values()

    def start(self, table: Table) -> None:
        assert isinstance(table, WatchedTable)
        self._table, self.lacking = table, table.lacking
        self.physical = physical_devices(_rows_of_pmus(table))
        self._by_pmu = by_pmu(self.physical)
        passive = {number for number, caption in table.captions.items() if caption.passive}
        asked = {row.pmu for number, row in enumerate(table.events) if number not in passive}
        #: The rows whose numbers say nothing of whether their device is up.
        self._passive = {number for number in passive if table.events[number].pmu in asked}
        # A row that is seldom read would have no figure until it is next due.
        seldom = {
            (device.key, line.row.event, line.caption): line
            for device in self._present.values()
            for line in device.lines
            if line.row.every
        }
        known = {
            (device.key, line.row.event, line.caption.variant): line.known
            for device in self._present.values()
            for line in device.lines
            if line.known
        }
        self._lines = {}
        for number, caption in table.captions.items():
            row = table.rows[number]
            key = table.pmus.get(row.pmu, (_NO_PMU,))[0], row.event, caption
            line = seldom.get(key, Line(row, caption))
            self._lines[number] = line._replace(
                row=row, known=known.get((*key[:2], caption.variant))
            )

    def tick(self, view: View) -> None:
        table, devices = self._table, dict[DeviceKey, Device]()
        for number, before in self._lines.items():
            line = self._lines[number] = _with_known(_updated(before, view, number))
            is_expected = table.named or line.caption.headline
            if is_expected or not (line.missing and line.missing.unsupported):
                key, pmu = table.pmus.get(line.row.pmu, (_NO_PMU, None))
                if key not in devices:
                    devices[key] = self._device(key, pmu)
                devices[key].lines.append(line)
        self._note_reads(view, devices)
        self._remember(devices, self._clock() / 1e9)

    def _device(self, key: DeviceKey, pmu: Pmu | None) -> Device:
        if pmu is None:
            return Device(key=key, name="system", stand_in=True)
        physical = self._by_pmu.get(pmu.name)
        related = [self._table.pmus[name][0] for name in physical.parts] if physical else [key]
        return Device(
            key=key,
            name=pmu.name,
            labels=pmu.labels,
            pmu=pmu,
            physical=physical,
            related=frozenset(related),
            stand_in=bool(pmu.absent),
        )

    def _note_reads(self, view: View, devices: dict[DeviceKey, Device]) -> None:
        assert view.lifetimes is not None and view.reads is not None
        now = self._clock()
        for number, row in enumerate(self._table.events):
            device = devices.get(self._table.pmus[row.pmu][0])
            if device is not None and not device.up and number not in self._passive:
                read_at, read_ns = view.reads.get(number, (0, 0))
                level = view.lifetimes.figure(number)
                device.up = bool(level and level.value is not None)
                device.read_seconds = read_ns / 1e9
                device.read_at = time() - (now - read_at) / 1e9 if device.up else None

    def _remember(self, devices: dict[DeviceKey, Device], now: float) -> None:
        present = {key for key, _ in self._table.pmus.values()}
        for key, before in self._present.items():
            if key in devices:
                devices[key].read_at = devices[key].read_at or before.read_at
            elif not before.stand_in and key not in present:
                gone = attrs.evolve(before, lines=[], up=False, gone=True, read_seconds=None)
                self._gone[key] = now, gone
        self._present = devices
        self._gone = {
            key: (since, device)
            for key, (since, device) in list(self._gone.items())[-_MOST_GONE:]
            if key not in devices and now - since < self._linger
        }


def _updated(line: Line, view: View, number: int) -> Line:
    """A row that was not due keeps its last figures."""
    assert view.lifetimes is not None
    now = view.rate(number)
    if line.row.kind != "counter":
        return line._replace(now=now, level=now) if now else line
    level = view.lifetimes.figure(number)
    if now is None and line.row.scope != "device":
        return line  # its first reading, or none: there is no total yet, or no newer one
    return line._replace(now=now or line.now, level=level)


def _with_known(line: Line) -> Line:
    is_news = line.level is not None and line.level.value is not None and can_warn(line.row)
    return line._replace(known=line.level) if is_news else line


def _rows_of_pmus(table: WatchedTable) -> Iterator[Row]:
    """One for each that is present, so that a device's name does not depend on what is watched."""
    shown = sorted(table.captions, key=lambda number: not table.captions[number].headline)
    firsts = {table.rows[number].pmu: table.rows[number] for number in reversed(shown)}
    for _, pmu in table.pmus.values():
        first = firsts.get(pmu.name) or Row("", "", pmu.name)
        if not pmu.absent:
            yield first._replace(
                plugin=pmu.plugin,
                labels=pmu.labels,
                scope=pmu.scope.value,
                device=pmu.device,
                redundant=pmu.redundant,
                subject=pmu.subject or first.subject,
                known_as=pmu.known_as,
            )
