"""List events, metrics and PMUs.

A FILTER is hw, sw, cache, tracepoint, pmu, metric or metricgroup; or a glob or part of the name
of an event, a metric, a group or a PMU.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pmuctl._api.events import Event, Metric
from pmuctl._api.pmu import Capability, Pmu
from pmuctl._cli.output import say, show
from pmuctl._plugins.entries import is_glob
from pmuctl._plugins.plugin import FAULTS
from pmuctl._render import listing
from pmuctl._render.text import printable
from pmuctl._resolve.catalog import Catalog

_CATEGORIES = {
    **{word: word for word in ("hw", "sw", "cache", "tracepoint", "pmu", "metric", "metricgroup")},
    "hardware": "hw",
    "software": "sw",
    "hwcache": "cache",
    "metrics": "metric",
    "metricgroups": "metricgroup",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="show only what matches one of these")
    add("--plugin", action="append", default=[], metavar="NAME", help="only this plugin's")
    add("--unit", action="append", default=[], metavar="PMU", help="only this PMU's")
    add("--all", action="store_true", help="also what is unsupported or absent here")
    add("--deprecated", action="store_true", help="the same as --all")
    add("--pmus", action="store_true", help="show the PMUs and their capabilities instead")
    add("--details", action="store_true", help="add each event's encoding")
    add("-d", "--desc", action="store_true", default=True, help="show descriptions (the default)")
    add("--no-desc", dest="desc", action="store_false", help="leave descriptions out")
    add("--raw-dump", action="store_true", help="only the names, on one line")
    add("-j", "--json", action="store_true", help="perf's JSON array")


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    pmus = catalog.pmus(*options.plugin)
    if options.unit:
        pmus = [pmu for pmu in pmus if _is_named(pmu, options.unit)]
    everything = options.all or options.deprecated
    if options.pmus:
        named = [pmu for pmu in pmus if _matches(options.filters, pmu.name, *pmu.aliases)]
        _show_pmus(catalog, [pmu for pmu in named if everything or not pmu.absent], options.json)
        return 0

    filters = options.filters
    # No device is asked what it supports unless something of its could be shown.
    devices = catalog.offers(
        [pmu for pmu in pmus if not pmu.scope.per_cpu and filters], probe=False
    )
    pmus = [
        pmu
        for pmu in pmus
        if pmu not in devices or any(_is_wanted(filters, pmu, item) for item in devices[pmu])
    ]
    matching = [
        (pmu, item)
        for pmu, items in catalog.offers(pmus).items()
        for item in items
        if _is_wanted(filters, pmu, item)
    ]
    offers = [offer for offer in matching if everything or not _is_hidden(offer[1])]
    _show_offers(offers, options)
    if not options.raw_dump:
        _explain_gaps(offers or matching)
    return 0


def _show_offers(offers: list[listing.Offer], options: argparse.Namespace) -> None:
    only_groups = {_CATEGORIES.get(word) for word in options.filters} == {"metricgroup"}
    if options.json:
        show(listing.as_json(offers))
    elif only_groups:
        groups = sorted(
            {printable(name) for _, item in offers for name in getattr(item, "groups", ())}
        )
        show(
            " ".join(groups) + "\n"
            if options.raw_dump
            else "\n".join(["\nMetric Groups:\n", *groups, ""])
        )
    elif options.raw_dump:
        show(" ".join(listing.as_names(offers)) + "\n")
    else:
        show(listing.as_text(offers, descriptions=options.desc, details=options.details))


def _explain_gaps(offers: list[listing.Offer]) -> None:
    """Says once why support is unknown, or why nothing is shown."""
    nothing = all(_is_hidden(item) for _, item in offers)
    owners: dict[str, dict[str, None]] = {}
    for pmu, item in offers:
        if item.missing is not None and (nothing or not item.missing.unsupported):
            owners.setdefault(str(item.missing), {})[pmu.name] = None
    for why, names in owners.items():
        say(f"{', '.join(names)}: {why}")


def _is_hidden(item: Event | Metric) -> bool:
    unsupported = item.missing is not None and item.missing.unsupported
    return unsupported or (isinstance(item, Event) and item.deprecated)


def _is_named(pmu: Pmu, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs for name in (pmu.name, *pmu.aliases))


def _matches(filters: Sequence[str], *names: str) -> bool:
    return not filters or any(
        fnmatchcase(name.lower(), word.lower()) if is_glob(word) else word.lower() in name.lower()
        for word in filters
        for name in names
    )


def _is_wanted(filters: Sequence[str], pmu: Pmu, item: Event | Metric) -> bool:
    if not filters:
        return True
    if isinstance(item, Event):
        kinds, others = (item.category,), item.aliases
    else:
        kinds, others = ("metric", "metricgroup"), item.groups  # type: ignore[assignment]
    words = [word for word in filters if word not in _CATEGORIES]
    return any(_CATEGORIES.get(word) in kinds for word in filters) or (
        bool(words)
        and _matches(words, item.name, *others, pmu.name, *pmu.aliases, f"{pmu.name}/{item.name}/")
    )


def _show_pmus(catalog: Catalog, pmus: list[Pmu], as_json: bool) -> None:
    registry = catalog._registry
    for pmu in pmus:
        flags: dict[Capability, bool | None] = dict.fromkeys(Capability)
        try:
            flags.update({flag: pmu.capability(flag, probe=True) for flag in Capability})
        except FAULTS as cause:
            registry.report(registry.plugins[pmu.plugin].fault("to probe a capability", cause))
        show(listing.pmu_as_json(pmu, flags) if as_json else listing.pmu_as_text(pmu, flags))
