"""The rows of the results, and which event on which CPU or thread adds to each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.host import Host
from pmuctl._api.pmu import Scope
from pmuctl._api.target import Target
from pmuctl._measure import tasks
from pmuctl._measure.batch import Batch
from pmuctl._resolve.events import given_name

Aggregation = Literal["global", "cpu", "core", "die", "socket", "node", "thread"]
#: These list all events of one place together, as perf does; the others, all places of one event.
_BY_PLACE = ("core", "die", "socket", "node")

#: A place's sort key and its name.
_Place = tuple[tuple[int, ...], str]
_EVERYWHERE: _Place = ((), "")


class Row(NamedTuple):
    """All that is needed to show a row's values or compute with them. Recordings store it."""

    name: str
    event: str
    pmu: str
    plugin: str = ""
    labels: Mapping[str, str] = {}
    unit: str = ""
    scale: float = 1
    offset: float = 0
    kind: str = "counter"
    scope: str = Scope.DEVICE.value
    #: The CPU, core or thread, when the results are split by those.
    place: str = ""
    #: How many counters add up to it; one that did not open is none.
    counters: int = 1
    cgroup: str = ""
    filter: str | None = None
    every: float | None = None
    expression_scale: float | None = None
    bit_names: Sequence[str] = ()
    caveat: str | None = None
    #: How many PMUs were merged into it.
    sources: int = 1
    #: The names by which it was asked for, in `-e` or in an expression.
    keys: Sequence[str] = ()
    #: Other names that mean it, where no row was asked for by them.
    aliases: Sequence[str] = ()
    #: Counted only for a metric that is shown in its place.
    hidden: bool = False

    @property
    def per_cpu(self) -> bool:
        return self.scope in ("each", "listed_cpus")


class Layout(NamedTuple):
    rows: list[Row]
    #: For each batch, the row of each of its events.
    batch_rows: list[list[int]]
    #: For each event, its rows.
    event_rows: list[list[int]]


def lay_out(
    host: Host,
    events: Sequence[ResolvedEvent],
    batches: Sequence[Batch],
    target: Target,
    aggregation: Aggregation,
) -> Layout:
    """Makes the rows, once the batches are open and it is known which events were narrowed."""
    place_of = _place_finder(host, aggregation)
    first_of_merge: dict[int, int] = {}
    leads = [
        index if event.merge is None else first_of_merge.setdefault(event.merge, index)
        for index, event in enumerate(events)
    ]
    merged = Counter(leads)
    counters: dict[tuple[int, _Place], int] = {}
    narrowed: dict[int, str] = {}
    cells = []
    for batch in batches:
        place = place_of(batch.target, target)
        cells.append([(leads[index], place) for index in batch.indexes])
        failed = batch.opening.failed if batch.opening else {}
        for at, cell in enumerate(cells[-1]):
            counters[cell] = counters.get(cell, 0) + (at not in failed)
        for at, outcome in batch.opening.narrowed.items() if batch.opening else ():
            narrowed[leads[batch.indexes[at]]] = outcome.modifiers

    # An event that is in no batch still has a row in each place, to say why.
    for lead in set(leads).difference(lead for lead, _ in counters):
        for site in _sites_for_missing(events[lead], batches, target):
            counters[lead, place_of(site, target)] = 0

    ordered = sorted(counters, key=lambda c: (c[1], c[0]) if aggregation in _BY_PLACE else c)
    numbers = {cell: number for number, cell in enumerate(ordered)}
    lead_rows: dict[int, list[int]] = {}
    rows: list[Row] = []
    for lead, place in ordered:
        lead_rows.setdefault(lead, []).append(len(rows))
        rows.append(
            _row(
                events[lead], narrowed.get(lead, ""), place[1], counters[lead, place], merged[lead]
            )
        )
    return Layout(
        rows,
        [[numbers[cell] for cell in batch_cells] for batch_cells in cells],
        [lead_rows[lead] for lead in leads],
    )


def _sites_for_missing(
    event: ResolvedEvent, batches: Sequence[Batch], whole: Target
) -> list[Target]:
    if event.pmu.scope is not Scope.EACH:
        return [whole]
    threads = dict.fromkeys(batch.target.thread for batch in batches if batch.target.thread)
    sites = [Target(cpu=cpu) for cpu in whole.cpus] or [Target(thread=t) for t in threads]
    return sites or [whole]


def _place_finder(host: Host, aggregation: Aggregation) -> Callable[[Target, Target], _Place]:
    known: dict[int, _Place] = {}

    def cpu_place(cpu: int) -> _Place:
        if aggregation == "cpu":
            return (cpu,), f"CPU{cpu}"
        if aggregation == "node":
            node = host.cpu_node(cpu)
            return (node,), f"N{node}"
        path = host.cpu_topology(cpu)[: ("socket", "die", "core").index(aggregation) + 1]
        return path, "-".join(f"{letter}{n}" for letter, n in zip("SDC", path, strict=False))

    def place_of(site: Target, whole: Target) -> _Place:
        if aggregation == "global":
            return _EVERYWHERE
        if aggregation == "thread":
            if site.thread is None:
                return (), "all"
            if site.thread not in known:
                known[site.thread] = (site.thread,), tasks.thread_name(host, site.thread)
            return known[site.thread]
        # As in perf, what belongs to no CPU is shown once, on the first.
        cpu = next(iter(whole.cpus), 0) if site.cpu is None else site.cpu
        if cpu not in known:
            known[cpu] = cpu_place(cpu)
        return known[cpu]

    return place_of


def _row(event: ResolvedEvent, narrowed: str, place: str, counters: int, sources: int) -> Row:
    name = event.label
    if narrowed:
        own = event.text.replace("/", ":").rpartition(":")[2]
        has_modifiers = own and not own.strip(event.modifiers) and name.endswith(own)
        name += narrowed if has_modifiers or name.endswith("/") else f":{narrowed}"
    # In an expression, an event's own name means all of it, not what a filter lets through.
    keys = (None if event.filter else event.label, given_name(event))
    aliases = []
    if not (event.modifiers or event.filter or event.origin[1]):
        for spelling in (event.name, *event.aliases):
            aliases += [
                spelling,
                *(f"{pmu}/{spelling}/" for pmu in (event.pmu.name, *event.pmu.aliases)),
            ]
    return Row(
        name=name,
        event=event.name,
        pmu=event.pmu.name,
        plugin=event.pmu.plugin,
        labels=event.pmu.labels,
        unit=event.unit,
        scale=event.scale,
        offset=event.offset if event.kind == "gauge" else 0,
        kind=event.kind,
        scope=event.pmu.scope.value,
        place=place,
        counters=counters,
        cgroup=(event.cgroup or "") if event.pmu.scope is Scope.EACH else "",
        filter=event.filter,
        every=event.every,
        expression_scale=event.expression_scale,
        bit_names=event.bit_names,
        caveat=event.caveat,
        sources=sources,
        keys=tuple(dict.fromkeys(filter(None, keys))),
        aliases=tuple(dict.fromkeys((name, event.text, *aliases))),
    )
