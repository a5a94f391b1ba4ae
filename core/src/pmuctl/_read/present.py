"""One reading of device events: gauges as they are now, counters as lifetime totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from pmuctl._api.events import Event, ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._read.meter import Meter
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


def open_present(catalog: Catalog, events: Sequence[ResolvedEvent]) -> Meter:
    """A meter whose first tick, after `start_from_zero`, has the present values."""
    events = [
        event
        if event.missing or has_present_value(event.pmu, event)
        else attrs.evolve(event, missing=_ONLY_OVER_A_RUN)
        for event in events
    ]
    return Meter(catalog, events, Target(cpus=catalog.host.online_cpus()))
