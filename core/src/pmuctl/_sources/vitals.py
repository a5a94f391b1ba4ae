"""The temperatures and warnings that the overview reads beside its metrics."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from pmuctl._api.events import Event, ResolvedEvent
from pmuctl._api.pmu import Scope
from pmuctl._results.warnings import can_warn
from pmuctl._sources.query import Query


def vital_events(query: Query) -> Iterator[ResolvedEvent]:
    """Only of devices that the overview reads anyway, so that no other is opened or woken."""
    names = {program.formula.pmu for program in query.metrics if program.formula.overview}
    pmus = {e.pmu: None for e in query.events if e.pmu.name in names and not e.missing}
    devices = [pmu for pmu in pmus if pmu.scope is Scope.DEVICE and not pmu.news]
    for pmu, offered in query.catalog.offers(devices, probe=False).items():
        for item in offered:
            if isinstance(item, Event) and _is_vital(item):
                yield attrs.evolve(query.catalog._resolve_listed(pmu, item), unasked=True)


def _is_vital(event: Event) -> bool:
    """A headline is among the few that a plugin reads at little cost."""
    is_costly = event.on_request or event.unasked_every or event.max_gap
    is_telling = event.unit == "'C" or can_warn(event)
    is_level = event.headline and event.kind == "gauge"
    return bool(is_level and is_telling) and not (is_costly or event.missing)
