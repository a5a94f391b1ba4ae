"""Reads a disk's events, in rounds that each begin by asking whether it sleeps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import attrs

from pmuctl import DeviceLost, Event, Lagging, Missing, ResolvedEvent
from pmuctl_sata._ata import Ata
from pmuctl_sata._disks import Disk
from pmuctl_sata._events import attribute_event, standard_events
from pmuctl_sata._freshness import WITNESSED_BY, Freshness, Traffic, Value, kernel_traffic
from pmuctl_sata._link import Asleep, Link, Unavailable
from pmuctl_sata._scsi import Scsi, Warned

#: An idle disk is read again after so many seconds, which is longer than any standby timer.
_IDLE_REST = 24 * 3600.0
#: The seconds for which an idle disk's last temperature is still given.
_TEMPERATURE_LASTS = 600.0
#: A read that fails may restart the disk's timer too, so an idle disk gets only so many more.
_EARLY_RETRIES = 2
_IDLE = Missing(
    "the disk is idle, and reading it could keep it from sleeping", "name the event to read it"
)
_MODE_UNKNOWN = Missing("the disk's power mode cannot be told, and reading it might wake it")


def _protocol_if_awake(link: Link) -> Ata | Scsi:
    """The only way to a disk's logs. Raises Unavailable."""
    link.check_sysfs()
    protocol = Ata(link) if link.disk.is_ata else Scsi(link)
    if not protocol.is_surely_awake() and link.disk.rotates:
        raise Unavailable(_MODE_UNKNOWN)
    return protocol


def _values(protocol: Ata | Scsi, keys: Iterable[str | int]) -> dict[str | int, int | Missing]:
    values: dict[str | int, int | Missing] = {}
    for key in keys:
        try:
            values[key] = 0 if key == "asleep" else protocol.value(key)
        except Unavailable as error:
            values[key] = error.missing
    return values


def _unread(key: str | int, error: Unavailable) -> int | Missing:
    """What is known of a disk whose logs are out of reach."""
    if key == "asleep" and isinstance(error, Asleep):
        return 1
    if key == "health_warning" and isinstance(error, Warned):
        return error.bits
    return error.missing


def probed_events(disk: Disk) -> list[Event]:
    """With what the disk lacks, and its attributes. Its logs are read for this only once."""
    if disk.ruled_out:
        return standard_events(disk)
    try:
        with closing(Link(disk)) as link:
            return link.once("events", lambda: _supported(disk, _protocol_if_awake(link)))
    except DeviceLost as lost:
        error = Unavailable(Missing(lost.reason))
    except Unavailable as unavailable:
        error = unavailable
    return [_lacking(event, _unread(event.state, error)) for event in standard_events(disk)]


def _lacking(event: Event, value: int | Missing) -> Event:
    if event.missing or not isinstance(value, Missing):
        return event
    return attrs.evolve(event, missing=value)


def _supported(disk: Disk, protocol: Ata | Scsi) -> list[Event]:
    events = standard_events(disk)
    values = _values(protocol, (event.state for event in events if not event.missing))
    # A fault that may pass is left for each reading to find.
    lacks = {
        key: why for key, why in values.items() if isinstance(why, Missing) and why.unsupported
    }
    if len(lacks) == len(values) - 1:  # as a virtual disk, which is of no interest awake either
        lacks["asleep"] = lacks["temperature"]
    events = [_lacking(event, lacks.get(event.state, 0)) for event in events]
    with suppress(Unavailable):
        events += [attribute_event(disk, number) for number in sorted(protocol.attributes())]
    return events


class _Held(NamedTuple):
    seconds: float
    traffic: Traffic | None
    values: list[Value]


class Handle:
    """The disk is open only during a round."""

    def __init__(self, disk: Disk, events: Sequence[ResolvedEvent]) -> None:
        self._disk, self._events = disk, events
        self._is_unasked = all(event.unasked for event in events)
        self._freshness = Freshness(disk)
        self._held: _Held | None = None
        self._failures = 0
        keys = [event.state for event in events]
        counters = {event.state for event in events if event.kind == "counter"}
        self._witnesses = sorted(set(WITNESSED_BY.values())) if counters else []
        self._keys = list(dict.fromkeys([*keys, *self._witnesses]))

    def read(self) -> list[Value]:
        with closing(Link(self._disk)) as link:
            try:
                return self._read(link, self._disk.host.clock() / 1e9)
            except Unavailable as error:
                return [_unread(event.state, error) for event in self._events]

    def _read(self, link: Link, now: float) -> list[Value]:
        disk, held = self._disk, self._held
        may_suspend = self._is_unasked and disk.may_suspend()
        is_spared = may_suspend or (self._is_unasked and disk.rotates)
        # Work has restarted the disk's timer anyway, so a read soon after adds little to it.
        is_idle = held and now - held.seconds < _IDLE_REST and held.traffic == kernel_traffic(disk)
        if not (held and is_idle and is_spared):
            return self._fresh(_protocol_if_awake(link), now)
        # Asking for the power mode restarts the kernel's timer, but not the disk's own.
        if may_suspend:
            link.check_sysfs()
        else:
            _protocol_if_awake(link)
        pairs = zip(self._events, held.values, strict=True)
        return [_aged(event, value, now - held.seconds) for event, value in pairs]

    def _fresh(self, protocol: Ata | Scsi, now: float) -> list[Value]:
        before = kernel_traffic(self._disk)
        found = _values(protocol, self._keys)
        after = kernel_traffic(self._disk)
        counts = {key: n for key in self._witnesses if isinstance(n := found[key], int)}
        self._freshness.note(now, counts, before, after)
        values: list[Value] = []
        for event in self._events:
            value = found[event.state]
            if event.kind == "counter" and isinstance(value, int):
                values.append(self._freshness.marked(event.state, value))
            else:
                values.append(value)
        has_failed = any(isinstance(each, Missing) and not each.unsupported for each in values)
        self._failures = self._failures + 1 if has_failed else 0
        self._held = None if 0 < self._failures <= _EARLY_RETRIES else _Held(now, after, values)
        return values


def _aged(event: Event, value: Value, age: float) -> Value:
    if isinstance(value, Missing):
        return value
    if event.state == "temperature" and age > _TEMPERATURE_LASTS:
        return _IDLE
    if isinstance(value, Lagging):
        return value._replace(age=value.age + age)
    return Lagging(value, age) if isinstance(value, int) else value
