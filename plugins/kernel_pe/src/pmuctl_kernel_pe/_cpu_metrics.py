"""The metrics that depend on the CPU's model, and so are looked up only by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from pmuctl import Metric, Missing
from pmuctl_kernel_pe import _topdown

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

#: perf's names for the levels, which mean our top-down shares where no table has them.
_PERFS_GROUPS = {"topdownl1": 1, "topdownl2": 2}
#: Prefixes that only the metrics of vendors' tables have.
_OF_TABLES = ("tma_", "topdownl", "pipelinel", "lpm_")


def cpu_metrics(source: Source, wanted: str) -> list[Metric]:
    """The metrics that a lower-case name or group selects, or all for `*`."""
    if (found := _find(source, wanted)) or not source.is_hybrid:
        return found
    # Without a missing metric here, an assertion would check only the other kinds of core.
    kinds = (kind for kind in source.machine.cores if kind is not source)
    return [
        Metric(metric.name, "NaN", unit=metric.unit, missing=_lacking(source, kind))
        for kind in kinds
        for metric in _find(kind, wanted)
        if metric.name.lower() == wanted and not metric.missing
    ][:1]


def _lacking(source: Source, other: Source) -> Missing:
    reason = f"it is not defined for the cores of {source.name}"
    return Missing(reason, f"add --cputype {other.name}", unsupported=True)


def _find(source: Source, wanted: str) -> list[Metric]:
    shares = _topdown.metrics(source) if wanted.startswith(("topdown", "*")) else []
    if wanted in _topdown.NAMES:
        return [m for m in shares if wanted in (m.name, *map(str.lower, m.groups))]
    from pmuctl_kernel_pe._vendor.tables import Tables

    tables = source.machine.helper(Tables, source.machine)
    level = _PERFS_GROUPS.get(wanted)
    own = [metric for metric in shares if _topdown.level_of(metric) == level]
    if any(not metric.missing for metric in own) and not tables.has_metrics(wanted):
        return [attrs.evolve(metric, groups=(*metric.groups, wanted)) for metric in own]
    is_lister = not source.is_core and not (level and source.machine.cores[0].is_hybrid)
    if is_lister and wanted.startswith(_OF_TABLES) and (why := tables.why_no_metrics()):
        return [Metric(wanted, "NaN", missing=why)]
    return (shares if wanted == "*" else []) + tables.metrics(source, wanted)
