"""List events, metrics and PMUs.

A FILTER is hw, sw, cache, tracepoint, pmu, metric or metricgroup; or a glob or part of the name
of an event, a metric, a group or a PMU.
"""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import attrs

from pmuctl._api.errors import PmuctlError
from pmuctl._api.events import Metric
from pmuctl._api.pmu import Capability, Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._api.text import printable
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import show
from pmuctl._formats import listing
from pmuctl._plugins import watchdog
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.select import CATEGORIES, is_hidden, is_wanted, matches_any, matching_offers

if TYPE_CHECKING:
    from pmuctl._metrics.formula import Formula

_METRIC_FIELDS = ("name", "expression", "unit", "scale", "groups")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="show only what matches one of these")
    add("--plugin", action="append", default=[], metavar="NAME", help="only this plugin's")
    add("--unit", action="append", default=[], metavar="PMU", help="only this PMU's")
    add(
        "--metrics-file",
        action="append",
        default=[],
        metavar="FILE",
        help="also the metrics of this file, in perf's JSON format",
    )
    add("--all", action="store_true", help="also what is unsupported or absent here")
    add("--deprecated", action="store_true", help="the same as --all")
    add("--pmus", action="store_true", help="show the PMUs and their capabilities instead")
    add("--details", action="store_true", help="add each event's encoding")
    add("-d", "--desc", action="store_true", default=True, help="show descriptions (the default)")
    add("--no-desc", dest="desc", action="store_false", help="leave descriptions out")
    add("--raw-dump", action="store_true", help="only the names, on one line")
    add("-j", "--json", action="store_true", help="perf's JSON array")


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    pmus = catalog.pmus(*options.plugin)
    if options.unit:
        pmus = [pmu for pmu in pmus if _is_named(pmu, options.unit)]
    everything = options.all or options.deprecated
    if options.pmus:
        named = [pmu for pmu in pmus if matches_any(options.filters, pmu.name, *pmu.aliases)]
        _show_pmus(catalog, [pmu for pmu in named if everything or not pmu.absent], options.json)
        return 0

    matching = matching_offers(catalog, pmus, options.filters)
    if options.metrics_file:
        matching = _with_files(catalog, matching, options)
    offers = [offer for offer in matching if everything or not is_hidden(offer[1])]
    _show_offers(offers, options)
    if not options.raw_dump:
        _explain_gaps(offers or matching, messages)
    return 0


def _with_files(
    catalog: Catalog, offers: list[listing.Offer], options: argparse.Namespace
) -> list[listing.Offer]:
    """As for `stat`, a file's metric takes the place of a plugin's, or of an earlier file's."""
    from pmuctl._metrics.file import load_metrics

    defined: dict[str, listing.Offer] = {}
    formulas: list[Formula] = []
    for path in reversed(options.metrics_file):
        file = Pmu(os.path.basename(path))
        for formula in load_metrics(path):
            formulas.append(formula)
            about = {key: getattr(formula, key) for key in _METRIC_FIELDS}
            about["description"] = formula.description or formula.expression
            defined.setdefault(formula.name.lower(), (file, Metric(**about, defined_by=file.name)))
    kept = [(p, i) for p, i in offers if not (isinstance(i, Metric) and i.name.lower() in defined)]
    return kept + [
        (file, attrs.evolve(metric, missing=_refusal(catalog, formulas, metric.name)))
        for file, metric in defined.values()
        if is_wanted(options.filters, file, metric)
        and not options.plugin
        and (not options.unit or _is_named(file, options.unit))
    ]


def _refusal(catalog: Catalog, formulas: Sequence[Formula], name: str) -> Missing | None:
    """Why `stat` would refuse a file's metric, if it would."""
    from pmuctl._sources.query import Query

    try:
        Query(catalog, Target(), (), [name], defined=formulas, over_time=True, bundled=False)
    except PmuctlError as error:
        return Missing(f"stat refuses {name}: {error.reason}")
    return None


def _show_offers(offers: list[listing.Offer], options: argparse.Namespace) -> None:
    only_groups = {CATEGORIES.get(word) for word in options.filters} == {"metricgroup"}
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


def _explain_gaps(offers: list[listing.Offer], messages: Messages) -> None:
    """Says once why support is unknown, or why nothing is shown."""
    nothing = all(is_hidden(item) for _, item in offers)
    owners: dict[str, dict[str, None]] = {}
    for pmu, item in offers:
        if item.missing is not None and (nothing or not item.missing.unsupported):
            owners.setdefault(str(item.missing), {})[pmu.name] = None
    for why, names in owners.items():
        messages.say(f"{', '.join(names)}: {why}")


def _is_named(pmu: Pmu, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs for name in (pmu.name, *pmu.aliases))


def _show_pmus(catalog: Catalog, pmus: list[Pmu], as_json: bool) -> None:
    for pmu in pmus:
        flags: dict[Capability, bool | None] = dict.fromkeys(Capability)
        try:
            flags.update(watchdog.call(functools.partial(_probed, pmu)))
        except BaseException as cause:
            catalog._blame(pmu.plugin, "to probe a capability", cause)
        show(listing.pmu_as_json(pmu, flags) if as_json else listing.pmu_as_text(pmu, flags))


def _probed(pmu: Pmu) -> dict[Capability, bool | None]:
    return {flag: pmu.capability(flag, probe=True) for flag in Capability}
