"""The metrics that depend on the CPU's model, and so are looked up only by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from pmuctl import Metric
from pmuctl_kernel_pe import _topdown

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

#: perf's names for the levels, which mean our top-down shares where no table has them.
_PERFS_GROUPS = {"topdownl1": 1, "topdownl2": 2}


def cpu_metrics(source: Source, wanted: str) -> list[Metric]:
    """Those of a name or a group, in lower case, or all for `*`."""
    shares = _topdown.metrics(source) if wanted.startswith(("topdown", "*")) else []
    if wanted in _topdown.NAMES:
        return [m for m in shares if wanted in (m.name, *map(str.lower, m.groups))]
    from pmuctl_kernel_pe._vendor.tables import Tables

    tables = source.machine.helper(Tables, source.machine)
    if wanted in _PERFS_GROUPS and not tables.has_metrics(wanted):
        own = [m for m in shares if _topdown.level_of(m) == _PERFS_GROUPS[wanted]]
        return [attrs.evolve(metric, groups=(*metric.groups, wanted)) for metric in own]
    return (shares if wanted == "*" else []) + tables.metrics(source, wanted)
