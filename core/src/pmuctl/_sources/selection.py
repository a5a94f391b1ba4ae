"""What to watch, worked out anew whenever the devices change."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pmuctl._api.errors import PluginError, PmuctlError
from pmuctl._api.events import Event, Metric, ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._parse.events import EventSpec, parse_events
from pmuctl._parse.expressions import split_metrics
from pmuctl._perf import DEFAULT_GROUPS
from pmuctl._plugins.registry import DeviceKey
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.events import as_unasked, given_name
from pmuctl._resolve.select import everything_readable, pmus_to_read
from pmuctl._results.devices import Caption
from pmuctl._results.table import Table
from pmuctl._sources.query import Query


@attrs.frozen
class Plan:
    query: Query
    #: How many of the query's events are to be shown. Those after them serve its metrics.
    shown: int
    #: The indexes of the events that are to be shown only while they warn.
    quiet: frozenset[int] = frozenset()
    #: Why there is no device to show, if there is none.
    lacking: Sequence[Missing] = ()

    def captions(self, table: Table) -> dict[int, Caption]:
        """By row of the query's table, in which each event has one."""
        events = enumerate(self.query.events[: self.shown])
        captions = {index: _caption(event, index in self.quiet) for index, event in events}
        for number, metric in enumerate(table.metrics, len(table.events)):
            formula = metric.formula
            about = formula.description or formula.expression.strip()
            captions[number] = Caption(formula.name, description=about, typed=formula.typed)
        return captions


def _caption(event: ResolvedEvent, quiet: bool) -> Caption:
    terms = event.origin[1]
    written = str(EventSpec(event.name, terms or None, event.modifiers))
    return Caption(
        name=given_name(event) or event.name,
        variant=written if terms or event.modifiers else "",
        alias="" if event.pmu.scope.per_cpu else next(iter(event.aliases), ""),
        description=event.description,
        warn_above=event.warn_above,
        quiet=quiet,
        passive=event.passive,
    )


class Selection:
    """Every event that `pmuctl read` shows, and the same PMUs' counters that start with us."""

    #: Whether the user chose the rows, who is then told of those that are unsupported.
    named = False
    #: Whether the watch lasts, so that a device's count since we opened it means something.
    _lasts = True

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
        metrics: dict[tuple[str, str], None] = {}
        readable = False
        for pmu, offered in catalog.offers(pmu for pmu in pmus if not pmu.absent).items():
            items = [item for item in offered if not (item.missing and item.missing.unsupported)]
            if not any(item.headline for item in items):
                continue
            readable = readable or any(item.headline and not item.missing for item in items)
            for item in items:
                if isinstance(item, Metric):
                    if item.headline:
                        metrics[item.name, pmu.name] = None
                elif item.headline or _could_warn(item):
                    events.append(catalog._resolve_listed(pmu, item))
        names = list(dict.fromkeys(name for name, _ in metrics))
        query = _query_of_those_that_resolve(
            catalog, target, events, names if readable else [*names, DEFAULT_GROUPS[0]]
        )
        query.metrics = [
            program
            for program in query.metrics
            if (formula := program.formula).name not in names
            or (formula.name, formula.pmu) in metrics
        ]
        query.events = list(map(as_unasked, query.events))
        quiet = frozenset(index for index, event in enumerate(events) if not event.headline)
        return Plan(query, len(events), quiet, [] if events or metrics else _why_none(pmus))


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
    watched = bool(event.bit_names) or event.warn_above is not None
    return watched and not (event.on_request or event.deprecated or event.missing)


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
    catalog: Catalog, target: Target, events: list[ResolvedEvent], metrics: list[str]
) -> Query:
    def attempt(names: list[str]) -> Query | None:
        try:
            return Query(catalog, target, events, names, merge=False)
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
