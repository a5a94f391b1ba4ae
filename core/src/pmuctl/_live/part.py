"""One device's meter, which lives on while other devices come and go."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic, time

import attrs

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.target import Target
from pmuctl._live.inventory import Inventory, same_place
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Raw, Tick
from pmuctl._plugins.workers import Lane


def _signature(event: ResolvedEvent) -> object:
    """Equal for events of one part that count the same, whatever their PMU is called by now."""
    return (
        event.pmu.name if event.pmu.scope.per_cpu else None,
        event.name,
        event.config,
        event.config1,
        event.config2,
        event.config3,
        *event.settings.items(),
        event.cpus,
        event.modifiers,
        event.filter,
        event.every,
        event.missing,
    )


class Part:
    """The events of one PMU, or all that one plugin counts on CPUs. Each has one row."""

    meter: Meter
    #: The latest interval, and each row's lifetime total or level at its end.
    tick: Tick
    present: list[Raw]

    def __init__(self, events: Sequence[ResolvedEvent]) -> None:
        unique = {_signature(event): event for event in events}
        self._events = list(unique.values())
        self._rows = {signature: row for row, signature in enumerate(unique)}
        self.pmu = events[0].pmu
        self.may_block = any(event.pmu.may_block for event in events)
        #: For waiting on this meter beside others. Its device's calls have a lane of their own.
        self.lane = Lane(self.pmu.plugin)
        self.ticks = 0
        self.read_seconds = 0.0

    def open(self, catalog: Inventory, target: Target) -> None:
        events = self._events
        if catalog.is_busy(catalog.key(self.pmu)):
            events = [attrs.evolve(e, missing=catalog._no_answer(e.pmu)) for e in events]
        self._workers = catalog._registry.workers
        self.meter = Meter(catalog, events, target)
        self.meter.start_unread()

    def serves(self, events: Sequence[ResolvedEvent]) -> bool:
        return (self.pmu.scope.per_cpu or same_place(self.pmu, events[0].pmu)) and all(
            _signature(event) in self._rows for event in events
        )

    def row_of(self, event: ResolvedEvent) -> int:
        return self._rows[_signature(event)]

    @property
    def has_given_up(self) -> bool:
        """Whether nothing is open, and the meter is not looking for its device either."""
        batches = (source.batch for source in self.meter.sources)
        return not any(b.lost or (b.opening and b.opening.positions) for b in batches)

    def read(self, interval: float, deadline: float) -> None:
        started = monotonic()
        # A poll that is still under way would make the device look late.
        lanes = [source.batch.lane for source in self.meter.polled]
        self._workers.await_free(lanes, deadline - started)
        self.tick = self.meter.tick(interval, wait=max(deadline - monotonic(), 0.001))
        self.read_seconds = monotonic() - started
        self.present = self.meter.present()
        self.ticks += 1

    def read_at(self) -> float | None:
        """When the device last gave a snapshot, in seconds since 1970."""
        latest = max(self.meter.read_times().values(), default=0)
        return time() - (self.meter.clock() - latest) / 1e9 if latest else None
