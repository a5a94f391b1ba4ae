"""What to watch, worked out anew whenever the devices change."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import attrs

from pmuctl._api.errors import PluginError, PmuctlError
from pmuctl._api.events import Event, Metric, ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._metrics.formula import Formula
from pmuctl._parse.events import EventSpec, parse_events
from pmuctl._parse.expressions import split_metrics
from pmuctl._perf import DEFAULT_GROUPS
from pmuctl._plugins.registry import DeviceKey
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.events import as_unasked, given_name
from pmuctl._resolve.select import everything_readable, pmus_to_read
from pmuctl._results.devices import Caption
from pmuctl._results.table import Table
from pmuctl._results.warnings import can_warn
from pmuctl._sources.query import Query


@attrs.frozen
class Plan:
    query: Query
    #: How many of the query's events are to be shown. Those after them serve its metrics.
    shown: int
    #: By the names of a PMU and of its event or metric: the `headline` that it was chosen for.
    headlines: Mapping[tuple[str, str], bool | str] = attrs.field(factory=dict)
    #: Why there is no device to show, if there is none.
    lacking: Sequence[Missing] = ()

    def captions(self, table: Table) -> dict[int, Caption]:
        """By row of the query's table, in which each event has one."""
        events = enumerate(self.query.events[: self.shown])
        captions = {
            index: _caption(event, self.headlines.get((event.pmu.name, event.name), False))
            for index, event in events
        }
        for number, metric in enumerate(table.metrics, len(table.events)):
            formula = metric.formula
            about = formula.description or formula.expression.strip()
            captions[number] = Caption(
                formula.name,
                description=about,
                typed=formula.typed,
                headline=self.headlines.get((formula.pmu, formula.name), False),
            )
        return captions


def _caption(event: ResolvedEvent, headline: bool | str) -> Caption:
    terms = event.origin[1]
    written = str(EventSpec(event.name, terms or None, event.modifiers))
    return Caption(
        name=given_name(event) or event.name,
        variant=written if terms or event.modifiers else "",
        alias="" if event.pmu.scope.per_cpu else next(iter(event.aliases), ""),
        description=event.description,
        headline=headline,
        passive=event.passive,
    )


class Selection:
    """Every event that `pmuctl read` shows, and the same PMUs' counters that start with us."""

    #: Whether the user chose the rows, who is then told of those that are unsupported.
    named = False
    #: Whether the watch lasts, so that a device's count since we opened it means something.
    _lasts = True
    #: The devices of which more is wanted, for a selection that otherwise only sums them up.
    detailed: Collection[DeviceKey] = ()

    def __init__(self, plugins: Sequence[str]) -> None:
        self._plugins = plugins

    def plan(self, catalog: Catalog, target: Target) -> Plan:
        pmus = pmus_to_read(catalog, self._plugins)
        events = everything_readable(catalog, [p for p in pmus if not p.absent], over_time=True)
        events = [event for event in events if self._lasts or not event.since_open]
        lacking = [] if events else _why_none(pmus)
        return Plan(Query(catalog, target, events), len(events), lacking=lacking)


class OnePage(Selection):
    _lasts = False


class Headlines(Selection):
    """What sums each device up, and what could warn. Without a device, the system's figures."""

    def plan(self, catalog: Catalog, target: Target) -> Plan:
        pmus = [pmu for pmu in catalog.pmus() if not pmu.scope.per_cpu]
        events: list[ResolvedEvent] = []
        metrics: dict[str, None] = {}
        headlines: dict[tuple[str, str], bool | str] = {}
        has_device = False
        for pmu, items in catalog.offers(pmu for pmu in pmus if not pmu.absent).items():
            own = [item for item in items if item.headline]
            if any(not (item.missing and item.missing.unsupported) for item in own):
                headlines |= {(pmu.name, item.name): item.headline for item in own}
                metrics |= {item.name: None for item in own if isinstance(item, Metric)}
                is_device = pmu.scope is Scope.DEVICE or bool(pmu.device)
                has_device |= is_device and any(not item.missing for item in own)
                events += [
                    catalog._resolve_listed(pmu, item)
                    for item in items
                    if isinstance(item, Event) and (item.headline or _could_warn(item))
                ]
        events += self._details(catalog, pmus, events)
        names = [*metrics] if has_device else [*metrics, DEFAULT_GROUPS[0]]
        query = _query_of_those_that_resolve(catalog, target, events, names)
        formulas = [program.formula for program in query.metrics]
        headlines |= {(f.pmu, f.name): True for f in formulas if f.name not in metrics}
        wanted = [formula for formula in formulas if (formula.pmu, formula.name) in headlines]
        if wanted != formulas:  # or the events of hundreds of inner links would be read in vain
            names = list(dict.fromkeys(formula.name for formula in wanted))
            query = _query_of_those_that_resolve(catalog, target, events, names, wanted)
        query.events = list(map(as_unasked, query.events))
        return Plan(query, len(events), headlines, [] if events or metrics else _why_none(pmus))

    def _details(
        self, catalog: Catalog, pmus: Sequence[Pmu], chosen: Sequence[ResolvedEvent]
    ) -> list[ResolvedEvent]:
        known = {(event.pmu, event.name) for event in chosen}
        detailed = [pmu for pmu in pmus if catalog._registry.key(pmu) in self.detailed]
        events = everything_readable(catalog, detailed, over_time=True)
        return [event for event in events if (event.pmu, event.name) not in known]


class Named(Selection):
    """The arguments of `-e` and `-M`. The first plan refuses a mistake; later ones leave out what
    named a device that has gone."""

    named = True

    def __init__(self, events: Sequence[str], metrics: Sequence[str]) -> None:
        self._events, self._metrics = events, metrics
        #: What the events first meant on each device, to follow it under another name.
        self._first: dict[DeviceKey, list[ResolvedEvent]] | None = None

    def plan(self, catalog: Catalog, target: Target) -> Plan:
        if self._first is None:
            events = catalog.resolve(*self._events, merge=False)
            query = Query(catalog, target, events, self._metrics, merge=False)
            self._first = {}
            for event in events:
                if not event.pmu.scope.per_cpu and not event.pmu.absent:
                    self._first.setdefault(catalog._registry.key(event.pmu), []).append(event)
            return Plan(query, len(events))

        events = [event for text in self._events for event in _still_resolving(catalog, text)]
        found = {
            (catalog._registry.key(event.pmu), event.name, event.origin[1]) for event in events
        }
        for key, pmu in catalog._registry.present().items():
            for event in self._first.get(key, ()):
                if (key, event.name, event.origin[1]) not in found:
                    moved = catalog._move(event, pmu)
                    label = f"{pmu.name}/{event.name}/" if "/" in event.label else event.label
                    events.append(attrs.evolve(moved, label=label))
        items = [
            name if expression is None else f"{name}={expression}"
            for text in self._metrics
            for name, expression in split_metrics(text)
        ]
        return Plan(_query_of_those_that_resolve(catalog, target, events, items), len(events))


def _could_warn(event: Event) -> bool:
    return can_warn(event) and not (event.on_request or event.deprecated or event.missing)


def _why_none(pmus: Sequence[Pmu]) -> list[Missing]:
    absent = [pmu.absent for pmu in pmus if pmu.absent]
    return absent or [Missing("no device has events to show unasked", "name some with -e or -M")]


def _still_resolving(catalog: Catalog, text: str) -> list[ResolvedEvent]:
    try:
        return catalog.resolve(text, merge=False)
    except PmuctlError:
        items = parse_events(text)
    if len(items) == 1:
        return []
    return [event for item in items for event in _still_resolving(catalog, str(item))]


def _query_of_those_that_resolve(
    catalog: Catalog,
    target: Target,
    events: list[ResolvedEvent],
    metrics: list[str],
    defined: Sequence[Formula] = (),
) -> Query:
    def attempt(names: list[str]) -> Query | None:
        try:
            return Query(catalog, target, events, names, defined=defined, merge=False)
        except PmuctlError as error:
            if isinstance(error, PluginError):
                catalog._report(error)
            return None

    if query := attempt(metrics):
        return query
    kept: list[str] = []
    query = Query(catalog, target, events)
    # A second pass, since a metric may use one that is defined after it.
    for name in metrics * 2:
        if name not in kept and (wider := attempt([*kept, name])):
            kept, query = [*kept, name], wider
    return query
