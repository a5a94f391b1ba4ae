"""A metric or an assertion as the core keeps it: plain data, which recordings store."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pmuctl._api.events import Metric
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._resolve.search import is_kind_of_core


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
    #: As for its `Pmu`.
    device: str = ""
    redundant: bool = False
    #: The one phase that an assertion is for.
    phase: str = ""
    #: Why a total counts less than its name says.
    narrowed: Missing | None = None
    #: As for a `Metric`. A recording has it in its rows.
    hides_events: bool = False
    #: As for a `Metric`.
    subject: str = ""

    @property
    def text(self) -> str:
        """As an assertion was written."""
        return f"{self.phase}: {self.expression}" if self.phase else self.expression

    @classmethod
    def of(cls, metric: Metric, lister: Pmu) -> Formula:
        """What counts on CPUs belongs to no one PMU, unless that is one kind of core's."""
        pmu = lister if is_kind_of_core(lister) or not lister.scope.per_cpu else None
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
            dict(pmu.labels) if pmu else {},
            pmu.scope.value if pmu else "target",
            at_most=metric.at_most,
            device=pmu.device if pmu else "",
            redundant=bool(pmu and pmu.redundant) and not metric.unique,
            hides_events=metric.hides_events,
            subject=metric.subject,
        )

    def on_device_of(self, other: Formula) -> Formula:
        return self._replace(
            pmu=other.pmu, labels=other.labels, scope=other.scope, device=other.device
        )

    def owner(self) -> Row:
        """A row that stands for its PMU."""
        return Row("", "", self.pmu, labels=self.labels, scope=self.scope)._replace(
            device=self.device, redundant=self.redundant
        )


def same_device(one: Formula | Row, other: Formula | Row) -> bool | None:
    """Whether two PMUs are of one physical device; None if they do not tell."""
    if one.labels.get("serial") and other.labels.get("serial"):
        return one.labels["serial"] == other.labels["serial"]
    return True if one.device and one.device == other.device else None
