"""The rows that a run shows, with its metrics and assertions bound to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row, RowFinder
from pmuctl._measure.scaling import scaler

# The expression machinery is imported only when there is an expression.
if TYPE_CHECKING:
    from pmuctl._metrics.compute import BoundMetric
    from pmuctl._metrics.program import Program


class Table:
    """Its `rows` are those of the events, and then those of the metrics.

    `drives` has the PMUs of each drive that the user named and, under "", of any chosen device.
    """

    def __init__(
        self,
        events: Sequence[Row],
        metrics: Sequence[Program] = (),
        rules: Sequence[Program] = (),
        drives: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.events = events
        self.drives = drives or {}
        self.metrics: list[BoundMetric] = []
        self.rules: list[BoundMetric] = []
        #: By an event's row: the row of the metric that is shown beside it.
        self.beside: dict[int, int] = {}
        if metrics or rules:
            bind = _binder(events)
            bound = bind(metrics, events)
            self.metrics = [metric for metric in bound if self._is_shown(metric, bound)]
            self.rules = bind(rules, events)
            self._put_beside_events()
        self.rows = [*events, *(metric.row for metric in self.metrics)]
        #: The events that can never have a number.
        self.failed = [number for number, row in enumerate(events) if row.failure]
        self.has_histograms = any(row.value_unit is not None for row in events)
        self.has_min_windows = any(row.min_window for row in events)
        self._programs = metrics, rules

    def __reduce__(self) -> tuple[object, ...]:
        return Table, (self.events, *self._programs, self.drives)

    def with_events(self, events: Sequence[Row]) -> Table:
        return Table(events, *self._programs, self.drives)

    def _is_shown(self, metric: BoundMetric, every: Sequence[BoundMetric]) -> bool:
        """The overview leaves out what this machine or user lacks, but not what a cgroup does.

        Nor a device that it should have counted. What -G rules out is shown too, unless the
        cgroup's own accounts take its place.
        """
        failed = [self.events[row] for row in metric.input_rows if self.events[row].failure]
        why = self._lack(metric)
        if not (metric.formula.overview and why) or any(map(_is_account, failed)):
            return True
        own = metric.row
        if metric.formula.scope == "device" and (own.labels or own.pmu != own.plugin):
            return not why.unsupported and self._is_missed(metric, every)
        is_ruled_out = all(row.scope == "target" for row in failed)
        in_cgroup = [row for row in self.events if row.cgroup]
        return is_ruled_out and bool(in_cgroup) and not any(map(_is_account, in_cgroup))

    def _lack(self, metric: BoundMetric) -> Missing | None:
        failures = (self.events[row].failure for row in metric.input_rows)
        return metric.formula.missing or next(filter(None, failures), None)

    def _is_missed(self, metric: BoundMetric, every: Sequence[BoundMetric]) -> bool:
        """Whether other devices have this figure, or its device has none at all.

        So a drive's logs are not missed by a user without root, who has the kernel's counts.
        """
        from pmuctl._metrics.formula import same_device

        own = metric.formula
        counted = [m.formula for m in every if m.formula.overview and not self._lack(m)]
        return any(other.name == own.name for other in counted) or not any(
            other.pmu == own.pmu or same_device(other, own) for other in counted
        )

    def _put_beside_events(self) -> None:
        """Each metric that is no device's goes beside its first event that has none, as in perf."""
        several_cgroups = len({row.cgroup for row in self.events} - {""}) > 1
        for number, metric in enumerate(self.metrics, len(self.events)):
            own = metric.row
            for row in (
                () if own.scope == "device" or metric.formula.overview else metric.input_rows
            ):
                event = self.events[row]
                fits = event.place == own.place and own.pmu in ("", event.pmu)
                if several_cgroups and event.cgroup != own.cgroup:
                    continue  # nothing would tell whose it is
                if fits and not event.hidden and row not in self.beside:
                    self.beside[row] = number
                    break

    def spans_pmus(self, number: int) -> bool:
        """Whether a metric has events of several sources. A kernel's PMUs count as one."""
        rows = (self.events[row] for row in self.input_rows(number))
        return len({row.plugin if row.per_cpu else row.pmu for row in rows}) > 1

    @functools.cached_property
    def over_time(self) -> list[BoundMetric]:
        """The metrics and assertions that have a function over time."""
        return [each for each in (*self.metrics, *self.rules) if each.program.over_time]

    def metric(self, number: int) -> BoundMetric | None:
        return self.metrics[number - len(self.events)] if number >= len(self.events) else None

    def input_rows(self, number: int) -> list[int]:
        """The events that a row rests on; itself, if it is one."""
        metric = self.metric(number)
        return metric.input_rows if metric else [number]

    @functools.cached_property
    def shown(self) -> list[int]:
        return [number for number, row in enumerate(self.rows) if not row.hidden]

    @functools.cached_property
    def places(self) -> dict[int, str]:
        """By row: its CPU or thread, unless it is of none and is only shown on the first."""
        rows = [(number, row) for number, row in enumerate(self.rows) if row.place]
        places: dict[tuple[str, str], set[str]] = {}
        for _, row in rows:
            places.setdefault((row.name, row.cgroup), set()).add(row.place)
        return {
            number: row.place
            for number, row in rows
            if row.per_cpu or len(places[row.name, row.cgroup]) > 1
        }

    @functools.cached_property
    def possible_metrics(self) -> list[int]:
        """The rows of the metrics that can have a number."""
        return [n for n in range(len(self.events), len(self.rows)) if not self.rows[n].failure]

    @functools.cached_property
    def scalers(self) -> list[Callable[[float], float]]:
        make = functools.cache(scaler)
        return [make(row.scale, row.offset) for row in self.events]

    @functools.cached_property
    def coarse(self) -> list[int]:
        """The shown counters whose steps or lag can leave a rate in doubt."""
        rows = enumerate(self.events)
        return [number for number, row in rows if (row.step or row.refresh) and not row.hidden]

    @functools.cached_property
    def _finder(self) -> RowFinder:
        return RowFinder(self.rows)

    def find(self, name: str) -> list[int]:
        """The shown rows that a name means, such as one for each drive."""
        return self._finder.find_shown(name)

    def drives_lacking(self, rows: Sequence[int]) -> Iterator[str]:
        """The named drives that have none of these rows, if these are drives' rows."""
        pmus = {self.rows[row].pmu for row in rows}
        chosen = set(self.drives.get("", ()))
        volumes = chosen.difference(*(own for name, own in self.drives.items() if name))
        # What only a volume counts, it counts for the drives beneath.
        if any(self.rows[row].pmu in volumes and not self.rows[row].redundant for row in rows):
            return
        if pmus & chosen:
            yield from (name for name, own in self.drives.items() if not pmus.intersection(own))


def _binder(
    events: Sequence[Row],
) -> Callable[[Sequence[Program], Sequence[Row]], list[BoundMetric]]:
    if any(row.core_pmus for row in events):
        from pmuctl._results.merged_cores import bind_merged

        return bind_merged
    from pmuctl._metrics.bind import bind

    return bind


def _is_account(row: Row) -> bool:
    """Whether it is read from a cgroup, and not counted on CPUs while that runs."""
    return bool(row.cgroup) and not row.per_cpu
