"""Lays the parts' latest ticks side by side, and makes readings of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

import attrs

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._live.inventory import Inventory, Key
from pmuctl._live.part import Part
from pmuctl._live.readings import Device, Reading
from pmuctl._live.selection import Plan
from pmuctl._measure.meter import Meter
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP, Raw, Tick
from pmuctl._metrics.bind import Figure
from pmuctl._parse.events import EventSpec
from pmuctl._resolve.events import given_name

_NO_PMU: Key = ("", "")


class Board:
    """One plan's rows. `parts` has the part that reads each of the plan's events."""

    def __init__(self, catalog: Inventory, plan: Plan, parts: Sequence[Part], named: bool) -> None:
        self._plan, self._named = plan, named
        self._events = events = plan.query.events
        self._cells = [(part, part.row_of(e)) for part, e in zip(parts, events, strict=True)]
        self._pmus = {pmu.name: (key, pmu) for key, pmu in catalog.present().items()}
        self._pmus.update({e.pmu.name: (catalog.key(e.pmu), e.pmu) for e in events})
        # With these three, a board passes for one meter of all the events.
        self.rows = [
            part.meter.rows[row]._replace(
                name=event.label,
                pmu=event.pmu.name,
                labels=event.pmu.labels,
                keys=(event.label, *filter(None, [given_name(event)])),
            )
            for event, (part, row) in zip(events, self._cells, strict=True)
        ]
        self.event_rows = [[place] for place in range(len(events))]
        self.hopeless = {
            place: part.meter.hopeless[row]
            for place, (part, row) in enumerate(self._cells)
            if row in part.meter.hopeless
        }
        self._figures = plan.query.sheet(cast(Meter, self)).figures
        self._scalers = [scaler(row.scale, row.offset) for row in self.rows]
        #: The latest of each event that is shown, and then of each figure.
        self._latest = [_blank(event) for event in events[: plan.shown]]
        self._latest += [_blank_figure(figure) for figure in self._figures]
        for place, (part, row) in enumerate(self._cells[: plan.shown]):
            if why := dict(part.meter.narrowings()).get(row):
                self._latest[place] = attrs.evolve(self._latest[place], remark=str(why))

    @property
    def needs_two_reads(self) -> bool:
        """Whether any value is a change over time, and not a device's own figure."""
        return any(not figure.only_gauges for figure in self._figures) or any(
            event.kind == "counter" and event.pmu.scope is not Scope.DEVICE
            for event in self._events[: self._plan.shown]
        )

    def devices(self, elapsed_ns: int) -> dict[Key, Device]:
        """Call it once after each read of the parts."""
        tick = self._joined_tick()
        devices: dict[Key, Device] = {}
        for pmu_name, reading in self._readings(tick, elapsed_ns):
            key, pmu = self._pmus.get(pmu_name, (_NO_PMU, None))
            if key not in devices:
                devices[key] = _device(key, pmu)
            devices[key].readings.append(reading)
        for event, (part, row) in zip(self._events, self._cells, strict=True):
            device = devices.get(self._pmus[event.pmu.name][0])
            if device is not None and not device.up:
                device.read_seconds = part.read_seconds
                if isinstance(part.present[row], int):
                    device.up, device.read_at = True, part.read_at()
        return devices

    def _joined_tick(self) -> Tick:
        raws: list[Raw] = []
        enabled, running, partial = [], [], {}
        for place, (part, row) in enumerate(self._cells):
            tick = part.tick
            # A counter's first reading is only its baseline.
            first = part.ticks == 1 and self.rows[place].kind == "counter"
            failed = row in part.meter.hopeless or (
                self.rows[place].scope == "device" and isinstance(part.present[row], Missing)
            )
            raws.append(None if first and not failed else tick.raws[row])
            enabled.append(tick.enabled[row])
            running.append(tick.running[row])
            if row in tick.partial:
                partial[place] = tick.partial[row]
        return Tick(0, 0, raws, enabled, running, partial)

    def _readings(self, tick: Tick, elapsed_ns: int) -> Iterator[tuple[str, Reading]]:
        plan, latest = self._plan, self._latest
        for place in range(plan.shown):
            latest[place] = reading = self._event_reading(place, tick)
            if self._is_shown(reading) and (place not in plan.quiet or reading.warnings):
                yield self.rows[place].pmu, reading
        for place, figure in enumerate(self._figures, plan.shown):
            # A device that was just opened, or had to wait for a slow one, has its own interval.
            counters = (row for row in figure.input_rows if self.rows[row].kind == "counter")
            spans = (self._cells[row][0].tick.duration_ns for row in counters)
            tick.duration_ns = next(spans, elapsed_ns)
            value, partial, _ = figure.compute(tick)
            if value is not None:
                why = value if isinstance(value, Missing) else partial
                why = None if why == CAUGHT_UP else why
                number = None if why or isinstance(value, Missing) else value
                latest[place] = attrs.evolve(latest[place], value=number, missing=why)
            if self._is_shown(latest[place]):
                yield figure.row.pmu, latest[place]

    def _is_shown(self, reading: Reading) -> bool:
        return self._named or not (reading.missing and reading.missing.unsupported)

    def _event_reading(self, place: int, tick: Tick) -> Reading:
        event, before, scaled = self._events[place], self._latest[place], self._scalers[place]
        part, row = self._cells[place]
        present, change = part.present[row], tick.raws[place]
        if present is None or isinstance(present, Missing):
            why = before.missing if change is None else present
            return attrs.evolve(before, value=None, rate=None, missing=why, warnings=())

        rate, why = before.rate, before.missing if before.value is not None else None
        if event.kind == "counter" and change is not None:
            rate, why = None, change if isinstance(change, Missing) else tick.partial.get(place)
            # A kernel counter's own time is summed over its CPUs.
            per_cpu = event.pmu.scope.per_cpu
            span = part.tick.duration_ns if per_cpu else tick.enabled[place]
            if why == CAUGHT_UP and not per_cpu:
                why = None
            if per_cpu and event.every:
                why = why or Missing("the time that a kernel event with every= covers is not known")
            if why is None and span and not isinstance(change, Missing):
                rate = scaled(change) * 1e9 / span
        value = scaled(present)
        warnings = numbers.set_bits(present, event.bit_names)
        if event.warn_above is not None and value > event.warn_above:
            warnings.append(f"above {event.warn_above:g}")
        return attrs.evolve(before, value=value, rate=rate, missing=why, warnings=tuple(warnings))


def _device(key: Key, pmu: Pmu | None) -> Device:
    if pmu is None:
        return Device(key=key, name="system", stand_in=True)
    return Device(key=key, name=pmu.name, labels=pmu.labels, stand_in=pmu.absent is not None)


def _blank(event: ResolvedEvent) -> Reading:
    terms = event.origin[1]
    written = str(EventSpec(event.name, terms or None, event.modifiers))
    return Reading(
        name=given_name(event) or event.name,
        variant=written if terms or event.modifiers else "",
        alias="" if event.pmu.scope.per_cpu else next(iter(event.aliases), ""),
        description=event.description,
        unit=event.unit,
        kind=event.kind,
        remark=event.caveat,
    )


def _blank_figure(figure: Figure) -> Reading:
    formula = figure.formula
    return Reading(
        name=formula.name,
        description=formula.description or formula.expression.strip(),
        unit=formula.unit,
        kind="metric",
        typed=formula.typed,
        remark=formula.source or figure.row.caveat,
    )
