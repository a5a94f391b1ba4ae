"""`--cputype` and `--hybrid-merge`: what an event without a PMU means on a hybrid CPU."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from pmuctl._api.errors import UsageError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.search import is_kind_of_core


def choose_cores(options: argparse.Namespace, catalog: Catalog) -> None:
    """Call it before any event is resolved."""
    catalog._search.merges_cores = options.hybrid_merge
    if options.cputype is not None:
        catalog._search.other_cores = _other_kinds(catalog, options.cputype)


def _other_kinds(catalog: Catalog, name: str) -> list[Pmu]:
    kinds = list(filter(is_kind_of_core, catalog._pmus_knowing("cycles")))
    if not kinds:
        raise UsageError("--cputype needs a CPU with several kinds of core", "leave it out")
    for pmu in kinds:
        if name in (pmu.name, pmu.name.removeprefix("cpu_"), *pmu.aliases):
            if pmu.absent:
                raise UsageError(f"--cputype {name}: {pmu.absent.reason}", pmu.absent.remedy)
            return [other for other in kinds if other is not pmu]
    known = " or ".join(pmu.name.removeprefix("cpu_") for pmu in kinds)
    raise UsageError(f"--cputype: no kind of core is named '{name}'", f"use {known}")


def unmerged_remarks(events: Sequence[ResolvedEvent]) -> list[str]:
    """For the names that still have a row for each kind of core."""
    kinds: dict[str, set[Pmu]] = {}
    for event in events:
        if event.merge is None and is_kind_of_core(event.pmu):
            kinds.setdefault(event.text, set()).add(event.pmu)
    apart = ", ".join(text for text, pmus in kinds.items() if len(pmus) > 1)
    why = "only generic events are known to mean the same on each kind of core"
    return [f"--hybrid-merge does not add up {apart}: {why}"] if apart else []
