"""From `stat`'s options to what to run, and how to show it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import attrs

from pmuctl import __version__
from pmuctl._api.errors import TargetError, UnknownMetricError, UsageError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.host import Host
from pmuctl._api.pmu import Scope
from pmuctl._api.readings import Missing
from pmuctl._api.secrets import concealed
from pmuctl._api.target import Target
from pmuctl._cli.options import format_style
from pmuctl._cli.stat.files import shows_on_terminal
from pmuctl._cli.targets import chosen_target
from pmuctl._measure import tasks
from pmuctl._measure.launcher import launch_bias
from pmuctl._measure.rows import Split
from pmuctl._parse.events import EventSpec, parse_events
from pmuctl._perf import DEFAULT_GROUPS, TOPDOWN_GROUPS
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.modifiers import with_default_levels
from pmuctl._sources.query import Query
from pmuctl._sources.runner import RunSpec

if TYPE_CHECKING:
    from pmuctl._metrics.formula import Formula
    from pmuctl._record.schema import Header

_WHICH_CGROUP = Missing("-G names several cgroups", "give this event with -e for each of them")
_OTHER_LEVEL = Missing(
    "--all-user and --all-kernel would make it count another level than it names"
)


def _lone_cgroup(options: argparse.Namespace) -> str | None:
    """It holds for the events before it, and for those of metrics."""
    cgroups = [names for kind, names in options.selectors or () if kind == "cgroup"]
    return cgroups[0] if len(cgroups) == 1 and "," not in cgroups[0] else None


def aimed_host(options: argparse.Namespace, host: Host) -> Host:
    """With what plugins need to know of the target before they look for their devices.

    It also settles `options.cgroups`, since what a pattern matches may change at any time.
    """
    if options.for_each_cgroup is not None:
        from pmuctl._measure.each_cgroup import listed_cgroups

        options.cgroups = listed_cgroups(host, options.for_each_cgroup)
    names = options.cgroups or list(filter(None, [_lone_cgroup(options)]))
    if options.pid or options.tid or not names:
        return tasks.aimed_at(host, [*options.pid, *options.tid])
    from pmuctl._measure.cgroups import common_folder, first_process

    try:
        folder = common_folder(host, names)
    except TargetError:
        return host  # it may be in v1 alone; if not, what counts in it says so
    return attrs.evolve(host, target_cgroup=folder, target_pid=first_process(folder))


class Request:
    """`target` leaves a launched command out, since each run has its own."""

    def __init__(self, options: argparse.Namespace, catalog: Catalog) -> None:
        self._options = options
        self._catalog = catalog
        self._merge = not (options.no_merge or options.aggregation == "cpu")
        self._levels = "u" if options.all_user else "k" if options.all_kernel else ""
        #: Whether -G was given.
        self._has_selected = any(kind == "cgroup" for kind, _ in options.selectors)
        self.has_cgroups = self._has_selected or bool(options.cgroups)
        self._cgroup = _lone_cgroup(options)
        self.remarks: list[str] = []

        style = format_style(options, summary=options.summary)
        if options.hybrid_merge or options.cputype is not None:
            from pmuctl._cli.stat.core_kinds import choose_cores, unmerged_remarks

            choose_cores(options, catalog)
        events = [self._adjust(event) for event in self._events()]
        self.target = self._target(events)
        self.aggregation = options.aggregation
        if options.no_merge and self.target.cpus and self.aggregation == "global":
            self.aggregation = "cpu"  # perf's --no-merge is its -A
        self._check_target()
        #: The events as they were written, less their groups.
        self._written = _written(options)
        self.query = self._query(events)
        self.spec = self._spec()
        if options.hybrid_merge:
            self.remarks += unmerged_remarks(self.query.events)
        on_threads = any(event.pmu.scope is Scope.EACH for event in self.query.events)
        if on_threads and self.target.start_on_exec and style.form == "human":
            self.remarks += map(str, filter(None, [launch_bias()]))
        all_threads = self.aggregation == "thread" and not self.spec.ends_with_tasks
        self.style = style._replace(
            title=concealed(self._title()),
            aggregation=self.aggregation,
            intervals=bool(options.interval),
            repeats=options.repeat > 1,
            cgroups=self.has_cgroups,
            each_cgroup=bool(options.cgroups),
            clears=options.interval_clear,
            phases=any(pmu.pushed for pmu in self.query.pmus),
            hide_zero=style.hide_zero or all_threads,
        )

    def _spec(self) -> RunSpec:
        options = self._options
        over_time = any(program.over_time for program in self.query.metrics)
        return RunSpec(
            self.query,
            options.command,
            user=options.run_as,
            ends_with_tasks=bool(options.pid or options.tid),
            split=Split(self.aggregation, options.cache_level, options.cgroups),
            scale=options.scale,
            totalled=bool(options.summary or options.rules or over_time or not options.interval),
            interval=options.interval or None,
            interval_count=options.interval_count or None,
            is_watched=shows_on_terminal(options) and not options.quiet,
            timeout=options.timeout,
            delay=options.delay,
            omits_delay=options.delay > 0 and not options.control,
            repeat=options.repeat,
            pre=options.pre,
            post=options.post,
            sync=options.sync,
            sync_after=options.sync_after,
            refresh_wait=options.wait_refresh,
        )

    def _title(self) -> str:
        options = self._options
        if options.pid or options.tid:
            kind, ids = ("process", options.pid) if options.pid else ("thread", options.tid)
            return f"{kind} id '{','.join(map(str, ids))}'"
        if options.cpu:
            from pmuctl._formats.listing import cpu_list

            return f"'CPU(s) {cpu_list(options.cpu)}'"
        return f"'{' '.join(options.command)}'" if self.target.start_on_exec else "'system wide'"

    def unmatched(self) -> list[str]:
        """After the runs: a remark on each glob that matched nothing."""
        globs = self.query.unmatched(map(str, self._written))
        return [f"no event came to match '{glob}'" for glob in globs]

    def header(self) -> Header:
        from pmuctl._record.schema import Header

        spec, style = self.spec, self.style
        topology = {}
        if self.target.cpus and style.aggregation != "global":
            from pmuctl._record.places import topology_of

            topology = topology_of(self._catalog.host, self.target.cpus)
        return Header(
            pmuctl=__version__,
            command=spec.command,
            title=style.title,
            interval=spec.interval,
            repeat=spec.repeat,
            aggregation=style.aggregation,
            cgroups=style.cgroups,
            summary=style.summary,
            hide_zero=style.hide_zero,
            phases=style.phases,
            each_cgroup=style.each_cgroup,
            table=style.run_table,
            topology=topology,
        )

    def _events(self) -> list[ResolvedEvent]:
        events: list[ResolvedEvent] = []
        latest = without_cgroup = 0
        leads = False
        for kind, text in self._options.selectors:
            if kind == "event":
                latest = len(events)
                events += self._catalog.resolve(text, merge=self._merge)
            elif kind == "filter":
                _apply_filter(events, latest, text)
            elif not events and any(kind == "event" for kind, _ in self._options.selectors):
                leads = True
            elif self._cgroup is None:
                _apply_cgroups(events, without_cgroup, text.split(","))
                without_cgroup = len(events)
            else:
                events[:] = [attrs.evolve(event, cgroup=text or None) for event in events]
        if leads and (not self._cgroup or self._has_perfs_cgroup_rules(events)):
            raise UsageError("-G must follow the -e that it applies to")
        return [attrs.evolve(e, cgroup=self._cgroup) for e in events] if leads else events

    def _has_perfs_cgroup_rules(self, events: list[ResolvedEvent]) -> bool:
        """Whether perf's rules for -G hold: that it follows its events, and needs -a."""
        asks_more = self._options.metrics or self._options.rules
        return not asks_more and all(event.pmu.scope.per_cpu for event in events)

    def _adjust(self, event: ResolvedEvent) -> ResolvedEvent:
        if self._levels and event.missing is None:
            modifiers = with_default_levels(event.pmu, event.modifiers, self._levels)
            event = attrs.evolve(event, modifiers=modifiers)
        return event

    def _adjust_added(self, event: ResolvedEvent) -> ResolvedEvent:
        if self._cgroup:
            event = attrs.evolve(event, cgroup=self._cgroup)
        elif self._has_selected and event.pmu.counts_cgroups:
            event = attrs.evolve(event, missing=_WHICH_CGROUP)
        if self._levels and (own := set("ukh") & set(event.modifiers)) and self._levels not in own:
            event = attrs.evolve(event, missing=event.missing or _OTHER_LEVEL)
        return self._adjust(event)

    def _target(self, events: list[ResolvedEvent]) -> Target:
        options, host = self._options, self._catalog.host
        named = chosen_target(options, host, self.remarks.append)
        if options.pid or options.tid or options.cpu:
            return tasks.complete_target(host, named)
        all_listed = events and all(event.pmu.scope is Scope.LISTED_CPUS for event in events)
        whole_system = (
            options.all_cpus
            or not options.command
            or (all_listed and not options.metrics)
            or (self.has_cgroups and not self._has_perfs_cgroup_rules(events))
        )
        if not whole_system:
            return attrs.evolve(named, start_on_exec=True)
        if options.aggregation == "thread":
            return Target(processes=tasks.all_processes(host), inherit=named.inherit)
        return Target(cpus=host.online_cpus())

    def _check_target(self) -> None:
        target = self.target
        if not target.cpus and self.aggregation not in ("global", "thread"):
            flag = Split(self.aggregation).flag
            raise UsageError(f"{flag} needs CPUs to measure", "add -a or -C, without -p and -t")
        if not target.cpus and self.has_cgroups:
            flag = "-G" if self._has_selected else "--for-each-cgroup"
            raise UsageError(f"{flag} needs CPUs to measure", "add -a or -C, without -p and -t")
        if target.cpus and self.aggregation == "thread":
            raise UsageError("--per-thread and -C conflict", "use -p, -t or -a")
        if target.start_on_exec and self.aggregation == "thread":
            raise UsageError("--per-thread needs threads that exist already", "add -p, -t or -a")

    def _query(self, events: list[ResolvedEvent]) -> Query:
        options = self._options
        defined: list[Formula] = []
        if options.metrics_file:
            from pmuctl._metrics.file import load_metrics_files

            defined = load_metrics_files(options.metrics_file)
        asked = bool(self._written or options.metrics or options.rules or options.null)
        metrics, globs = options.metrics, list(self._written)
        if (options.app or options.from_output) and not any(
            spec.name == "app" or spec.name.startswith("app_") for spec in globs
        ):
            globs.append(EventSpec("app_*"))
            events = events + self._catalog._resolve_in(["app"], "app_*")
        if not asked and defined:
            metrics = [formula.name for formula in defined]
        defaults = DEFAULT_GROUPS[asked or bool(defined) : 1 + options.detailed]
        # Where no plugin has perf's defaults, the overview is the next best thing.
        choices = [defaults] if asked or defined else [defaults, ("overview",)]
        if options.by_device and not (asked or defined):
            choices = [("overview", *defaults[1:]), defaults]  # perf's defaults are of no device
        for groups in choices:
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
                    globs=globs,
                    over_time=bool(options.interval),
                    bundled=not options.metric_no_group,
                )
            except UnknownMetricError as error:
                if error.name in groups:
                    continue
                if error.name in TOPDOWN_GROUPS:
                    plugins = self._catalog._describe_plugins()
                    raise UsageError("no plugin in use has top-down shares", plugins) from None
                raise
            if options.metric_only and not query.metrics:
                raise UsageError("--metric-only needs a metric", "add -M")
            if any(program.formula.overview for program in query.metrics):
                from pmuctl._sources.vitals import vital_events

                query.add_hidden(vital_events(query))
            return query
        raise UsageError(
            "no plugin in use has default events",
            f"name events with -e; {self._catalog._describe_plugins()}",
        )


def _written(options: argparse.Namespace) -> list[EventSpec]:
    texts = [text for kind, text in options.selectors if kind == "event"]
    items = [item for text in texts for item in parse_events(text)]
    return [s for item in items for s in ((item,) if isinstance(item, EventSpec) else item.members)]


def _apply_filter(events: list[ResolvedEvent], latest: int, text: str) -> None:
    """Filters the tracepoints of the latest -e or, if it has none, its other kernel events."""
    if not events:
        raise UsageError("--filter must follow the -e that it filters")
    indexes = [index for index in range(latest, len(events)) if events[index].pmu.scope.per_cpu]
    if not indexes:
        raise UsageError(
            f"{events[-1].label} cannot be filtered", "put --filter after a tracepoint"
        )
    for index in [at for at in indexes if events[at].category == "tracepoint"] or indexes:
        event = events[index]
        both = f"({event.filter}) && ({text})" if event.filter else text
        events[index] = attrs.evolve(event, filter=both)


def _apply_cgroups(events: list[ResolvedEvent], first: int, names: list[str]) -> None:
    """Gives the rows from `first` on a cgroup each, in order; a single name, to all of them."""
    row, merge = -1, None
    for index in range(first, len(events)):
        event = events[index]
        row += event.merge is None or event.merge != merge
        merge = event.merge
        name = names[0] if len(names) == 1 else names[row] if row < len(names) else ""
        events[index] = attrs.evolve(event, cgroup=name or None)
    if len(names) > row + 1:
        raise UsageError("-G names more cgroups than there are events before it")
