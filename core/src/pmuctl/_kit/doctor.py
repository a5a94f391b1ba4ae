"""Finds out, by trying, what this user can count on this machine."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from pmuctl._api.events import Event, Metric, ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._kit.values import trial_events
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import STARVED
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.figure import State
from pmuctl._results.table import Table
from pmuctl._results.view import View


class Diagnosis(NamedTuple):
    plugin: str
    pmu: str
    #: `command`, `system` or `device`: what it was tried on. Empty where that does not matter.
    target: str
    #: `yes`, `partly` or `no`.
    state: str
    #: The events that this holds for; empty for the PMU as a whole.
    events: tuple[str, ...] = ()
    why: Missing | None = None


def diagnose(catalog: Catalog) -> Iterator[Diagnosis]:
    registry = catalog._registry
    for plugin, _, cause in registry.unused:
        yield Diagnosis(plugin.name, "", "", "no", why=Missing(cause))
    offers = catalog.offers(catalog.pmus())
    for plugin in registry.plugins.values():
        if error := plugin.error:
            remedy = f"reinstall {plugin.entry.distribution}; 'pmuctl plugins -v' shows more"
            yield Diagnosis(plugin.name, "", "", "no", why=Missing(error.reason, remedy))

    tried = [event for pmu, items in offers.items() for event in trial_events(catalog, pmu, items)]
    own = Target(threads=(threading.get_native_id(),))
    on_command = _try(catalog, tried, own)
    per_cpu = [event for event in tried if event.pmu.scope is Scope.EACH]
    on_system = _try(catalog, per_cpu, Target(cpus=catalog.host.online_cpus()))
    for pmu, items in offers.items():
        if pmu.absent is not None:
            yield Diagnosis(pmu.plugin, pmu.name, "", "no", why=pmu.absent)
            continue
        target = {Scope.DEVICE: "device", Scope.LISTED_CPUS: "system"}.get(pmu.scope, "command")
        yield from _sum_up(pmu, target, on_command.get(pmu, {}))
        yield from _sum_up(pmu, "system", on_system.get(pmu, {}))
        yield from _known_gaps(pmu, items)


#: By outcome, a state and its reason, the events that had it.
_Outcomes = dict[tuple[str, Missing | None], list[str]]


def _try(catalog: Catalog, events: list[ResolvedEvent], target: Target) -> dict[Pmu, _Outcomes]:
    with closing(Meter(catalog, events, target)) as meter:
        meter.start()
        meter.last_tick()
    total = View(Table(meter.layout.rows), meter.total())
    outcomes: dict[Pmu, _Outcomes] = {}
    for event, (row, *_) in zip(events, meter.layout.event_rows, strict=True):
        figure = total.figure(row)
        assert figure is not None
        outcome: tuple[str, Missing | None] = "yes", None
        if figure.state is State.MISSING and figure.missing != STARVED:  # the trial is brief
            outcome = "no", figure.missing
        elif figure.row.narrowed:
            outcome = "partly", figure.row.narrowed
        outcomes.setdefault(event.pmu, {}).setdefault(outcome, []).append(event.name)
    return outcomes


def _sum_up(pmu: Pmu, target: str, outcomes: _Outcomes) -> Iterator[Diagnosis]:
    for (state, why), names in outcomes.items():
        whole = len(outcomes) == 1 or why is None
        yield Diagnosis(pmu.plugin, pmu.name, target, state, () if whole else tuple(names), why)


def _known_gaps(pmu: Pmu, items: list[Event | Metric]) -> Iterator[Diagnosis]:
    events = [item for item in items if isinstance(item, Event)]
    gaps: dict[Missing, list[str]] = {}
    for event in events:
        if event.missing is not None:
            gaps.setdefault(event.missing, []).append(event.name)
    for why, names in gaps.items():
        whole = len(names) == len(events)
        yield Diagnosis(pmu.plugin, pmu.name, "", "no", () if whole else tuple(names), why)
