"""A metric or an assertion as the core keeps it: plain data, which recordings store."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pmuctl._api.events import Metric
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing


class Formula(NamedTuple):
    name: str
    expression: str
    unit: str = ""
    scale: float = 1
    groups: tuple[str, ...] = ()
    description: str = ""
    source: str | None = None
    tolerance: float | None = None
    missing: Missing | None = None
    #: The PMU that it is computed for, if it is one PMU's.
    pmu: str = ""
    labels: Mapping[str, str] = {}
    scope: str = "target"
    #: Typed by the user, who sees other metrics as they are shown, not before their `scale`.
    typed: bool = False
    #: Part of the overview: shown in place of its events, and only where it can be measured.
    overview: bool = False
    at_most: float | None = None

    @classmethod
    def of(cls, metric: Metric, pmu: Pmu | None) -> Formula:
        return cls(
            metric.name,
            metric.expression,
            metric.unit,
            metric.scale,
            metric.groups,
            metric.description,
            metric.source,
            metric.tolerance,
            (pmu and pmu.absent) or metric.missing,
            pmu.name if pmu else "",
            pmu.labels if pmu else {},
            pmu.scope.value if pmu else "target",
            at_most=metric.at_most,
        )

    def on_device_of(self, other: Formula) -> Formula:
        return self._replace(pmu=other.pmu, labels=other.labels, scope=other.scope)


def same_drive(one: Mapping[str, str], other: Mapping[str, str]) -> bool | None:
    """Whether two PMUs' labels show them to be of one device; None if they do not tell."""
    if not (one.get("serial") and other.get("serial")):
        return None
    return one["serial"] == other["serial"]
