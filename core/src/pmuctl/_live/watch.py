"""Reads a selection again and again, on whichever devices there are at the time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from time import monotonic

import attrs

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.target import Target
from pmuctl._live.board import Board
from pmuctl._live.inventory import Inventory, Key
from pmuctl._live.part import Part
from pmuctl._live.readings import Device, Snapshot
from pmuctl._live.selection import Selection
from pmuctl._measure.timeline import wait_readable
from pmuctl._plugins.workers import Workers

#: The seconds before a device that could not be opened is tried again: at first, and at most.
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_MOST_GONE = 256
#: A meter keeps its own deadlines, so the wait for it needs none.
_FOR_EVER = 1e9


class Watch:
    """Each device has a meter of its own, so that no arrival costs another its baselines.

    A device that has gone stays in the snapshots, as gone, for `linger` seconds. Raises
    `EventError` or `ExpressionError` for a mistake in the selection. It is for one thread.
    """

    def __init__(self, catalog: Inventory, selection: Selection, *, linger: float) -> None:
        self._catalog, self._selection, self._linger = catalog, selection, linger
        self._clock = catalog.host.clock
        self._target = Target(cpus=catalog.host.online_cpus())
        self._waiters = Workers()
        self._parts: dict[Key, Part] = {}
        self._devices: dict[Key, Device] = {}
        #: The devices that have gone, each with when it did.
        self._gone: dict[Key, tuple[float, Device]] = {}
        #: For each device that could not be opened: when to try again, and the pause before that.
        self._retries: dict[Key, tuple[float, float]] = {}
        self._read_ns: int | None = None
        try:
            self._follow_plan()
        except BaseException:
            self.close()
            raise

    @property
    def needs_two_reads(self) -> bool:
        return self._board.needs_two_reads

    def close(self) -> None:
        while self._parts:
            self._parts.popitem()[1].meter.close()
        self._catalog.release_retired()
        self._waiters.close()

    def read(self, interval: float = 0, patience: float = _FOR_EVER) -> Snapshot:
        """Looks for new devices and reads all. `interval` is the time until the next read.

        Slow devices get `patience` seconds together, and no more than the read timeout. One that
        has yet to answer an earlier call is not waited for.
        """
        due = self._due_retries()
        if self._catalog.survey(due):
            self._follow_plan(due)
        deadline = monotonic() + min(patience, self._catalog.read_timeout)
        self._on_each(list(self._parts.values()), lambda part: part.read(interval, deadline))

        now = self._clock()
        devices = self._board.devices(0 if self._read_ns is None else now - self._read_ns)
        self._read_ns = now
        self._remember(devices, now / 1e9)
        self._plan_retries(now / 1e9)
        gone = [device for _, device in self._gone.values()]
        return Snapshot([*devices.values(), *gone], self._lacking)

    def wait(self, descriptors: Sequence[int], seconds: float | None = None) -> list[int]:
        """Waits so long, or for a readable descriptor, polling counters that could wrap unseen."""
        end = monotonic() + (_FOR_EVER if seconds is None else seconds)
        while True:
            now = self._clock()
            polls = {p: at - now for p in self._parts.values() if (at := p.meter.next_poll_ns())}
            for part, ahead in polls.items():
                if ahead <= 0:  # a slow answer is picked up by the next poll or read
                    part.meter.poll(0.05)
            left = max(end - monotonic(), 0)
            pause = max(min([left, *(ahead / 1e9 for ahead in polls.values())]), 0)
            if (readable := wait_readable(descriptors, pause)) or pause == left:
                return readable

    def _follow_plan(self, renew: Collection[Key] = ()) -> None:
        catalog = self._catalog
        plan = self._selection.plan(catalog, self._target)
        keys = [self._part_key(event) for event in plan.query.events]
        wanted: dict[Key, list[ResolvedEvent]] = {}
        for key, event in zip(keys, plan.query.events, strict=True):
            wanted.setdefault(key, []).append(event)
        for key, part in list(self._parts.items()):
            if key not in wanted or key in renew or not part.serves(wanted[key]):
                self._parts.pop(key).meter.close()
        catalog.release_retired({part.pmu for part in self._parts.values()})

        new = {Part(events): key for key, events in wanted.items() if key not in self._parts}

        def open_part(part: Part) -> None:
            part.open(catalog, self._target)
            self._parts[new[part]] = part

        self._on_each(list(new), open_part)
        self._board = Board(catalog, plan, [self._parts[k] for k in keys], self._selection.named)
        self._lacking = plan.lacking

    def _part_key(self, event: ResolvedEvent) -> Key:
        # A group may span the PMUs of one plugin. No printable identity is a NUL.
        return (event.pmu.plugin, "\0") if event.pmu.scope.per_cpu else self._catalog.key(event.pmu)

    def _on_each(self, parts: Sequence[Part], action: Callable[[Part], None]) -> None:
        """Waits for slow parts side by side, so that ten hung devices cost one timeout."""
        errors: list[Exception] = []

        def guarded(part: Part) -> None:
            try:
                action(part)
            except Exception as error:
                errors.append(error)

        for part in parts:
            if not part.may_block:
                action(part)
        slow = [(part.lane, functools.partial(guarded, part)) for part in parts if part.may_block]
        self._waiters.run(slow, _FOR_EVER)
        if errors:
            raise errors[0]

    def _remember(self, devices: dict[Key, Device], now: float) -> None:
        present = self._catalog.present()
        for key, before in self._devices.items():
            if key in devices:
                devices[key].read_at = devices[key].read_at or before.read_at
            elif not before.stand_in and key not in present:
                self._gone[key] = (
                    now,
                    attrs.evolve(before, readings=[], up=False, gone=True, read_seconds=None),
                )
        self._devices = devices
        self._gone = {
            key: (since, device)
            for key, (since, device) in list(self._gone.items())[-_MOST_GONE:]
            if key not in devices and now - since < self._linger
        }

    def _plan_retries(self, now: float) -> None:
        """A device is often listed before it is ready, and its node may appear later still."""
        self._retries = {
            key: self._retries.get(key, (now + _FIRST_RETRY, _FIRST_RETRY))
            for key, device in self._devices.items()
            if not (device.up or device.stand_in)
            and any(r.missing and not r.missing.unsupported for r in device.readings)
            and (key not in self._parts or self._parts[key].has_given_up)
        }

    def _due_retries(self) -> set[Key]:
        now = self._clock() / 1e9
        due = set()
        for key, (at, pause) in self._retries.items():
            part = self._parts.get(key)
            if at <= now and not self._catalog.is_busy(key) and (not part or part.has_given_up):
                pause = min(2 * pause, _LAST_RETRY)
                self._retries[key] = now + pause, pause
                due.add(key)
        return due
