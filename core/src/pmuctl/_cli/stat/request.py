"""From `stat`'s options to a target and a query."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from pmuctl._api.errors import ExpressionError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Scope
from pmuctl._api.target import Target
from pmuctl._cli.arguments import UsageError
from pmuctl._measure import tasks
from pmuctl._metrics.sheet import Query
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.modifiers import with_default_levels

if TYPE_CHECKING:
    from pmuctl._metrics.formula import Formula

#: The metric groups that are counted without -e, and with each further -d.
_DEFAULT_GROUPS = ("Default", "Default2", "Default3", "Default4")


def load_metrics_files(paths: Sequence[str]) -> list[Formula]:
    if not paths:
        return []
    from pmuctl._metrics.file import load_metrics

    # Where two files have one name, the later file's metric is used.
    return [formula for path in reversed(paths) for formula in load_metrics(path)]


class Request:
    """`target` leaves a launched command out, since each run has its own."""

    def __init__(self, options: argparse.Namespace, catalog: Catalog) -> None:
        self._options = options
        self._catalog = catalog
        self._merge = not (options.no_merge or options.aggregation == "cpu")
        self._levels = "u" if options.all_user else "k" if options.all_kernel else ""
        cgroups = [names for kind, names in options.selectors if kind == "cgroup"]
        self.has_cgroups = bool(cgroups)
        #: A lone cgroup holds for the events before it, and for those of metrics.
        self._cgroup = cgroups[0] if len(cgroups) == 1 and "," not in cgroups[0] else None

        events = [self._adjust(event) for event in self._events()]
        self.target = self._target(events)
        self.aggregation = options.aggregation
        if options.no_merge and self.target.cpus and self.aggregation == "global":
            self.aggregation = "cpu"  # perf's --no-merge is its -A
        self._check_target()
        self.query = self._query(events)

    def _events(self) -> list[ResolvedEvent]:
        events: list[ResolvedEvent] = []
        latest = without_cgroup = 0
        for kind, text in self._options.selectors:
            if kind == "event":
                latest = len(events)
                events += self._catalog.resolve(text, merge=self._merge)
            elif kind == "filter":
                _apply_filter(events, latest, text)
            elif not events and any(kind == "event" for kind, _ in self._options.selectors):
                raise UsageError("-G must follow the -e that it applies to")
            elif self._cgroup is None:
                _apply_cgroups(events, without_cgroup, text.split(","))
                without_cgroup = len(events)
            else:
                events[:] = [attrs.evolve(event, cgroup=text or None) for event in events]
        return events

    def _adjust(self, event: ResolvedEvent) -> ResolvedEvent:
        if self._levels and event.missing is None:
            modifiers = with_default_levels(event.pmu, event.modifiers, self._levels)
            event = attrs.evolve(event, modifiers=modifiers)
        return event

    def _adjust_added(self, event: ResolvedEvent) -> ResolvedEvent:
        return self._adjust(attrs.evolve(event, cgroup=self._cgroup) if self._cgroup else event)

    def _target(self, events: list[ResolvedEvent]) -> Target:
        options, host = self._options, self._catalog.host
        inherit = not options.no_inherit
        if options.pid or options.tid:
            return Target(
                processes=dict.fromkeys(options.pid), threads=options.tid, inherit=inherit
            )
        all_listed = events and all(event.pmu.scope is Scope.LISTED_CPUS for event in events)
        whole_system = (
            options.all_cpus or not options.command or (all_listed and not options.metrics)
        )
        if options.aggregation == "thread" and whole_system and not options.cpu:
            return Target(processes=tasks.all_processes(host), inherit=inherit)
        if options.cpu or whole_system:
            return Target(cpus=options.cpu or host.online_cpus())
        return Target(inherit=inherit, start_on_exec=True)

    def _check_target(self) -> None:
        target, options = self.target, self._options
        if not target.cpus and self.aggregation not in ("global", "thread"):
            flag = "-A" if self.aggregation == "cpu" else f"--per-{self.aggregation}"
            raise UsageError(f"{flag} needs CPUs to measure", "add -a or -C, without -p and -t")
        if not target.cpus and self.has_cgroups:
            raise UsageError("-G needs CPUs to measure", "add -a or -C, without -p and -t")
        if target.cpus and self.aggregation == "thread":
            raise UsageError("--per-thread and -C conflict", "use -p, -t or -a")
        if target.start_on_exec and self.aggregation == "thread":
            raise UsageError("--per-thread needs threads that exist already", "add -p, -t or -a")
        if options.pid or options.tid or options.cpu:
            tasks.check_target(self._catalog.host, target)

    def _query(self, events: list[ResolvedEvent]) -> Query:
        options = self._options
        defined = load_metrics_files(options.metrics_file)
        asked = bool(events or options.metrics or options.rules or options.null)
        metrics = options.metrics
        if not asked and defined:
            metrics = [formula.name for formula in defined]
        defaults = _DEFAULT_GROUPS[asked or bool(defined) : 1 + options.detailed]
        # Where no plugin has perf's defaults, the overview is the next best thing.
        for groups in [defaults] if asked or defined else [defaults, ("overview",)]:
            try:
                query = Query(
                    self._catalog,
                    self.target,
                    events,
                    [*metrics, *groups],
                    options.rules,
                    defined=defined,
                    merge=self._merge,
                    adjust=self._adjust_added,
                )
            except ExpressionError as error:
                if any(error.reason.endswith(f"group '{name}'") for name in groups):
                    continue
                raise
            if options.metric_only and not query.metrics:
                raise UsageError("--metric-only needs a metric", "add -M")
            return query
        raise UsageError(
            "no plugin in use has default events",
            f"name events with -e; {self._catalog._registry.describe_installed()}",
        )


def _apply_filter(events: list[ResolvedEvent], latest: int, text: str) -> None:
    """Filters the tracepoints of the latest -e or, if it has none, its other kernel events."""
    if not events:
        raise UsageError("--filter must follow the -e that it filters")
    places = [place for place in range(latest, len(events)) if events[place].pmu.scope.per_cpu]
    if not places:
        raise UsageError(
            f"{events[-1].label} cannot be filtered", "put --filter after a tracepoint"
        )
    for place in [at for at in places if events[at].category == "tracepoint"] or places:
        event = events[place]
        both = f"({event.filter}) && ({text})" if event.filter else text
        events[place] = attrs.evolve(event, filter=both)


def _apply_cgroups(events: list[ResolvedEvent], first: int, names: list[str]) -> None:
    """Gives the rows from `first` on a cgroup each, in order; a single name, to all of them."""
    row, merge = -1, None
    for place in range(first, len(events)):
        event = events[place]
        row += event.merge is None or event.merge != merge
        merge = event.merge
        name = names[0] if len(names) == 1 else names[row] if row < len(names) else ""
        events[place] = attrs.evolve(event, cgroup=name or None)
    if len(names) > row + 1:
        raise UsageError("-G names more cgroups than there are events before it")
