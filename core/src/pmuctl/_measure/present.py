"""One reading of device events: gauges as they are now, counters as lifetime totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from pmuctl._api.errors import EventError, NotCountedError
from pmuctl._api.events import Event, ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Tick
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.events import resolve_listed

_ONLY_OVER_A_RUN = Missing("it has no value outside a run", "count it with 'pmuctl stat'")


def has_present_value(pmu: Pmu, event: Event) -> bool:
    return pmu.scope is Scope.DEVICE or (pmu.scope is Scope.TARGET and event.kind == "gauge")


def everything_readable(catalog: Catalog, pmus: Iterable[Pmu]) -> list[ResolvedEvent]:
    """The PMUs' events that are not known to be unsupported, and that may be read unasked."""
    return [
        resolve_listed(catalog._lookup, pmu, item)
        for pmu, items in catalog.offers(pmus).items()
        for item in items
        if isinstance(item, Event)
        and has_present_value(pmu, item)
        and not (item.on_request or item.deprecated or (item.missing and item.missing.unsupported))
    ]


def device_events(catalog: Catalog, plugins: Sequence[str]) -> list[ResolvedEvent]:
    """Everything readable of the named plugins, or of every device. Raises if that is nothing."""
    scopes = (Scope.DEVICE, Scope.TARGET) if plugins else (Scope.DEVICE,)
    pmus = catalog.pmus(*plugins)
    if events := everything_readable(catalog, (pmu for pmu in pmus if pmu.scope in scopes)):
        return events
    if plugins and pmus and all(pmu.scope.per_cpu for pmu in pmus):
        raise EventError(
            "these events have no value outside a run", "count them with 'pmuctl stat'"
        )
    absent = [pmu.absent for pmu in pmus if pmu.absent and pmu.scope in scopes]
    if len(absent) == 1:
        raise NotCountedError(absent[0].reason, absent[0].remedy)
    found = ", ".join(why.reason for why in absent)
    raise NotCountedError(f"there is no device to read{': ' if found else ''}{found}")


def open_present(catalog: Catalog, events: Sequence[ResolvedEvent]) -> Meter:
    events = [
        event
        if event.missing or has_present_value(event.pmu, event)
        else attrs.evolve(event, missing=_ONLY_OVER_A_RUN)
        for event in events
    ]
    return Meter(catalog, events, Target(cpus=catalog.host.online_cpus()))


def present_tick(meter: Meter, *, named: bool) -> Tick:
    """Reads a meter that was not started, once.

    Unless the events were `named`, those that turn out to be unsupported are left out, as None.
    """
    meter.start_unread()
    tick = meter.tick()
    tick.raws = tick.lifetimes = meter.present()
    tick.partial = {}
    if not named:
        tick.raws = [None if isinstance(r, Missing) and r.unsupported else r for r in tick.raws]
    return tick
