"""Checks that what a plugin lists can be typed, and then means what was listed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pmuctl._api.errors import EventError, ExpressionError
from pmuctl._api.events import Event, Metric
from pmuctl._api.pmu import Pmu
from pmuctl._api.target import Target
from pmuctl._formats.listing import encoding
from pmuctl._kit.breach import Breach, spread
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.host_names import HostMetricNames
from pmuctl._metrics.program import Program
from pmuctl._metrics.required import RequiredEvents
from pmuctl._parse.events import EventSpec, parse_events
from pmuctl._parse.expressions import split_metrics
from pmuctl._plugins.entries import Entry, is_glob
from pmuctl._resolve.catalog import Catalog

_MOST_RESOLVED = 200
_SPELLING = "use letters, digits and _ . - only"
_DECLARE = 'add a glob that covers it to the entry-point group "pmuctl.names"'


def _can_be_typed(name: str) -> bool:
    try:
        parsed = parse_events(name)
    except EventError:
        return False
    return parsed == [EventSpec(name, None, "", 0, len(name))] and not is_glob(name)


def check_pmu_name(entry: Entry, pmu: Pmu) -> Iterator[Breach]:
    for name in (pmu.name, *pmu.aliases):
        if not _can_be_typed(name):
            yield Breach("names", f"the PMU name '{name}' cannot be typed", _SPELLING)
    if not (entry.prefixes_pmu(pmu.name) or entry.declares_pmu(pmu.name)):
        yield Breach(
            "names",
            f"the PMU name '{pmu.name}' does not start with the plugin's",
            f"call it {entry.name}_{pmu.name}, so that only this plugin is loaded for it",
        )


def check_events(catalog: Catalog, pmu: Pmu, events: list[Event]) -> Iterator[Breach]:
    entry = catalog._registry.plugins[pmu.plugin].entry
    for name, times in Counter(event.name.lower() for event in events).items():
        if times > 1:
            yield Breach("names", f"{pmu.name} lists '{name}' {times} times", "list each once")
    typed = []
    for event in events:
        wrong = [name for name in (event.name, *event.aliases) if not _can_be_typed(name)]
        for name in wrong:
            yield Breach("names", f"the event name '{name}' cannot be typed", _SPELLING)
        if not wrong and not entry.may_know_name(event.name):
            yield Breach("names", f"'{event.name}' is not among its declared names", _DECLARE)
        if event.summary != "last" and event.kind != "gauge":
            problem = f"'{event.name}' has a summary, which only a gauge heeds"
            yield Breach("events", problem, 'make it kind="gauge"')
        typed += [] if wrong else [event]
    if _can_be_typed(pmu.name):
        for event in spread(typed, _MOST_RESOLVED):
            yield from _check_resolves(catalog, pmu, event)


def _check_resolves(catalog: Catalog, pmu: Pmu, event: Event) -> Iterator[Breach]:
    by_name = f"{pmu.name}/{event.name}/" if event.category == "pmu" else event.name
    for check, text, remedy in (
        ("names", by_name, "have check_alias() find every listed name, or return None from it"),
        (
            "encodings",
            encoding(pmu, event),
            "give each event a config of its own, and have config_terms() accept config=",
        ),
    ):
        try:
            found = catalog.resolve(text, merge=False)
        except EventError as error:
            known = catalog._lookup.find(pmu, event.name)  # but it may need terms from the user
            if check == "encodings" or not known:
                yield Breach(check, f"{text} does not resolve: {error.reason}", remedy)
            continue
        # A kernel's numbers often have several names; a device's events each have their own.
        if not any(
            each.name.lower() == event.name.lower()
            or (pmu.scope.per_cpu and each.config == event.config)
            for each in found
        ):
            yield Breach(check, f"{text} gives {found[0].name}, not {event.name}", remedy)


def check_metrics(catalog: Catalog, pmu: Pmu, metrics: list[Metric]) -> Iterator[Breach]:
    entry = catalog._registry.plugins[pmu.plugin].entry
    names = HostMetricNames(catalog, Target())
    for metric in metrics:
        try:
            if metric.expression:  # a total has none
                RequiredEvents(names, []).add(Program(Formula.of(metric, pmu), names))
        except ExpressionError as error:
            yield Breach(
                "metrics",
                f"{metric.name}: {error.reason} in '{error.excerpt()[0]}'",
                "mend it; guard another plugin's event with has_event(), as that may be absent",
            )
        for name in filter(None, (metric.name, *metric.groups, metric.adds_to)):
            if not _is_metric_name(name):
                yield Breach("names", f"the metric or group '{name}' cannot be typed", _SPELLING)
            elif not entry.may_know_name(name):
                yield Breach("names", f"'{name}' is not among its declared names", _DECLARE)


def _is_metric_name(name: str) -> bool:
    try:
        return split_metrics(name) == [(name, None)]
    except ExpressionError:
        return False
