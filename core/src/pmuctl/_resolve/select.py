"""Chooses what to list, and what to read or watch unasked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from pmuctl._api.events import Event, Metric, ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._plugins.entries import is_glob
from pmuctl._resolve.catalog import Catalog

CATEGORIES = {
    **{word: word for word in ("hw", "sw", "cache", "tracepoint", "pmu", "metric", "metricgroup")},
    "hardware": "hw",
    "software": "sw",
    "hwcache": "cache",
    "metrics": "metric",
    "metricgroups": "metricgroup",
}


def matching_offers(
    catalog: Catalog, pmus: Iterable[Pmu], filters: Sequence[str]
) -> list[tuple[Pmu, Event | Metric]]:
    """What the PMUs offer that any of the filters selects, unsupported or not."""
    pmus = list(pmus)
    # No device is asked what it supports unless something of its could be shown.
    devices = [pmu for pmu in pmus if filters and not pmu.scope.per_cpu]
    unwanted = {
        pmu
        for pmu, items in catalog.offers(devices, probe=False).items()
        if not any(is_wanted(filters, pmu, item) for item in items)
    }
    return [
        (pmu, item)
        for pmu, items in catalog.offers(pmu for pmu in pmus if pmu not in unwanted).items()
        for item in items
        if is_wanted(filters, pmu, item)
    ]


def is_hidden(item: Event | Metric) -> bool:
    unsupported = item.missing is not None and item.missing.unsupported
    return unsupported or (isinstance(item, Event) and item.deprecated)


def matches_any(filters: Sequence[str], *names: str) -> bool:
    return not filters or any(
        fnmatchcase(name.lower(), word.lower()) if is_glob(word) else word.lower() in name.lower()
        for word in filters
        for name in names
    )


def is_wanted(filters: Sequence[str], pmu: Pmu, item: Event | Metric) -> bool:
    if not filters:
        return True
    kinds = (item.category,) if isinstance(item, Event) else ("metric", "metricgroup")
    others = item.aliases if isinstance(item, Event) else item.groups
    names = (item.name, *others, pmu.name, *pmu.aliases, f"{pmu.name}/{item.name}/")
    words = [word for word in filters if word not in CATEGORIES]
    return any(CATEGORIES.get(word) in kinds for word in filters) or (
        bool(words) and matches_any(words, *names)
    )


def pmus_to_read(catalog: Catalog, plugins: Sequence[str]) -> list[Pmu]:
    """Every device. What is counted by process must be polled, so its plugin must be named."""
    scopes = (Scope.DEVICE, Scope.TARGET) if plugins else (Scope.DEVICE,)
    return [pmu for pmu in catalog.pmus(*plugins) if pmu.scope in scopes]


def has_present_value(pmu: Pmu, event: Event) -> bool:
    if event.kind == "gauge":
        return pmu.scope in (Scope.DEVICE, Scope.TARGET)
    return pmu.scope is Scope.DEVICE and not event.since_open


def everything_readable(
    catalog: Catalog, pmus: Iterable[Pmu], *, over_time: bool = False
) -> list[ResolvedEvent]:
    """The PMUs' events that are not known to be unsupported, and that may be read unasked.

    `over_time` adds the counters that have no present value.
    """
    return [
        catalog._resolve_listed(pmu, item)
        for pmu, items in catalog.offers(pmus).items()
        for item in items
        if isinstance(item, Event)
        and (over_time or has_present_value(pmu, item))
        and not (item.on_request or is_hidden(item))
    ]
