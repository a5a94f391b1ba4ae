"""Makes the rows of open batches, and says which event on which CPU or thread adds to each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.host import Host
from pmuctl._api.pmu import Scope
from pmuctl._api.readings import Missing, Narrowed
from pmuctl._api.target import Target
from pmuctl._measure import tasks
from pmuctl._measure.batch import Batch
from pmuctl._measure.rows import (
    ALL_CPUS,
    BY_PLACE,
    NO_CGROUP,
    Aggregation,
    Row,
    Split,
    default_step,
    is_redundant,
)
from pmuctl._perf import DURATION
from pmuctl._resolve.events import given_name, merges_cores, own_cgroup

#: A place's sort key and its name.
Place = tuple[tuple[int, ...], str]
_EVERYWHERE: Place = ((), "")

_THREAD_GAUGE = Missing("a gauge cannot be summed over threads", "use --per-thread")
_TARGET_ENDED = Missing("the target ended before counting began")


class Layout:
    """The rows, and how a set of open batches adds up to them."""

    def __init__(
        self, rows: list[Row], batch_rows: dict[Batch, list[int]], event_rows: list[list[int]]
    ) -> None:
        self.rows = rows
        #: For each batch, the row of each of its events.
        self.batch_rows = batch_rows
        #: For each event, its rows.
        self.event_rows = event_rows
        self.failures = {number: row.failure for number, row in enumerate(rows) if row.failure}
        #: For each row, its counters: each one's batch and its index there.
        self.counters: list[list[tuple[Batch, int]]] = [[] for _ in rows]
        for batch, numbers in batch_rows.items():
            for at, number in enumerate(numbers):
                if rows[number].kind == "counter":
                    self.counters[number].append((batch, at))
        # Rows that the same batches add up to mostly share their window.
        groups: dict[tuple[Batch, ...], int] = {}
        self.row_groups = [
            groups.setdefault(tuple([batch for batch, _ in counters]), len(groups))
            for counters in self.counters
        ]
        self.groups = list(groups)

    def joined(self, more: Layout, indexes: Sequence[int]) -> Layout:
        """With the events of `more`, which have these indexes. No row changes its number."""
        rows, event_rows, numbers = list(self.rows), list(self.event_rows), {}
        for index, (own,) in zip(indexes, more.event_rows, strict=True):
            if index == len(event_rows):
                event_rows.append([len(rows)])
                rows.append(more.rows[own])
            numbers[own] = event_rows[index][0]
            rows[numbers[own]] = more.rows[own]
        batch_rows = {batch: [numbers[n] for n in own] for batch, own in more.batch_rows.items()}
        return Layout(rows, self.batch_rows | batch_rows, event_rows)


class _Cell:
    """What is known of a row while the batches are gone through."""

    __slots__ = ("counters", "failure", "narrowed", "on_threads")

    def __init__(self, failure: Missing | None = None) -> None:
        self.counters = 0
        self.failure = failure
        self.narrowed: Narrowed | None = None
        self.on_threads = False


def lay_out(
    host: Host,
    events: Sequence[ResolvedEvent],
    batches: Sequence[Batch],
    left_out: Mapping[int, Missing],
    target: Target,
    split: Split,
) -> Layout:
    """Makes the rows, once the batches are open. `left_out` says why events are in no batch."""
    place_of = _place_finder(host, split.aggregation, split.cache_level)
    firsts: dict[object, int] = {}
    leads = [
        index if event.merge is None else firsts.setdefault((event.merge, own_cgroup(event)), index)
        for index, event in enumerate(events)
    ]
    cores: dict[int, list[str]] = {}
    for lead, event in zip(leads, events, strict=True) if firsts else ():
        if merges_cores(event):
            cores.setdefault(lead, []).append(event.pmu.name)
    cells: dict[tuple[int, Place], _Cell] = {}
    batch_keys = {}
    for batch in batches:
        place, opening = place_of(batch.target, target), batch.opening
        batch_keys[batch] = keys = [(leads[index], place) for index in batch.indexes]
        for at, key in enumerate(keys):
            cell = cells.get(key) or cells.setdefault(key, _Cell())
            # The sum of only those CPUs or threads on which it opened would be a wrong number.
            why = opening.failed.get(at) if opening else None if batch.lost else batch.failure
            cell.failure = why or cell.failure
            # A thread's counters on the kinds of core take turns, so they count as one.
            is_spare = key[0] in cores and batch.target.thread and key[0] != batch.indexes[at]
            cell.counters += not ((opening and why) or is_spare)
            cell.narrowed = (opening.narrowed.get(at) if opening else None) or cell.narrowed
            cell.on_threads = bool(batch.target.thread)
    opened = {lead for lead, _ in cells}
    # An event that is in no batch still has a row in each place, to say why.
    for lead in set(leads) - opened:
        for site in _sites_for_missing(events[lead], batches, target):
            cells[lead, place_of(site, target)] = _Cell(_TARGET_ENDED)

    merged, not_opened = Counter(leads), {}
    for index, why in left_out.items():
        # The total lacks nothing for a kind of core that none of the measured CPUs is of.
        if not (leads[index] in cores and leads[index] in opened) or events[index].missing:
            not_opened[leads[index]] = why
    ordered = sorted(cells, key=lambda key: key[::-1] if split.aggregation in BY_PLACE else key)
    if split.cgroups:
        turns = {name: turn for turn, name in enumerate(split.cgroups)}
        ordered.sort(key=lambda key: turns[events[key[0]].cgroup or split.cgroups[0]])
    numbers = {key: number for number, key in enumerate(ordered)}
    lead_rows: dict[int, list[int]] = {}
    rows: list[Row] = []
    for lead, place in ordered:
        cell = cells[lead, place]
        cell.failure = not_opened.get(lead) or cell.failure
        lead_rows.setdefault(lead, []).append(len(rows))
        rows.append(row := _row(events[lead], cell, place[1], merged[lead]))
        if place[1] and target.cpus[1:] and row.counts_tasks and not row.per_cpu:
            rows[-1] = row.with_caveat(ALL_CPUS)
        if lead in cores:
            rows[-1] = _of_all_cores(row, cores[lead])
    batch_rows = {batch: [numbers[key] for key in keys] for batch, keys in batch_keys.items()}
    return Layout(rows, batch_rows, [lead_rows[lead] for lead in leads])


def _of_all_cores(row: Row, pmus: Sequence[str]) -> Row:
    """Removes what would identify a merged row with its first PMU alone."""
    aliases = tuple(alias for alias in row.aliases if alias == row.name or "/" not in alias)
    return row._replace(
        pmu="+".join(pmus),
        core_pmus=tuple(pmus),
        aliases=aliases,
        labels={},
        identity="",
        sources=1,
    )


def _sites_for_missing(
    event: ResolvedEvent, batches: Sequence[Batch], whole: Target
) -> list[Target]:
    if event.pmu.scope is not Scope.EACH:
        return [whole]
    threads = dict.fromkeys(batch.target.thread for batch in batches if batch.target.thread)
    sites = [Target(cpu=cpu) for cpu in whole.cpus] or [Target(thread=t) for t in threads]
    return sites or [whole]


def _place_finder(
    host: Host, aggregation: Aggregation, cache_level: int = 0
) -> Callable[[Target, Target], Place]:
    known: dict[int, Place] = {}
    if aggregation in BY_PLACE:
        from pmuctl._measure.topology import place_finder

        shared_place = place_finder(host, aggregation, cache_level)

    def place_of(site: Target, whole: Target) -> Place:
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
            known[cpu] = ((cpu,), f"CPU{cpu}") if aggregation == "cpu" else shared_place(cpu)
        return known[cpu]

    return place_of


def _row(event: ResolvedEvent, cell: _Cell, place: str, sources: int) -> Row:
    name, narrowed, scope = event.label, cell.narrowed, event.pmu.scope
    if narrowed and (added := narrowed.modifiers):
        own = event.text.replace("/", ":").rpartition(":")[2]
        has_modifiers = own and not own.strip(event.modifiers) and name.endswith(own)
        name += added if has_modifiers or name.endswith("/") else f":{added}"
    # In an expression, an event's own name means all of it, not what a filter lets through.
    keys = (None if event.filter else event.label, given_name(event))
    aliases = []
    if not (event.modifiers or event.filter or event.origin[1]):
        for spelling in (event.name, *event.aliases):
            aliases += [
                spelling,
                *(f"{pmu}/{spelling}/" for pmu in (event.pmu.name, *event.pmu.aliases)),
            ]
    failure, caveats, step = cell.failure, [event.caveat], event.step
    if event.kind == "gauge" and cell.counters > 1 and cell.on_threads:
        failure = _THREAD_GAUGE
    if event.cgroup and not own_cgroup(event) and event.name != DURATION:
        caveats.append(NO_CGROUP)
    if step is None:
        step = default_step(event.unit, event.scale, per_cpu=scope.per_cpu)
    counts_less = narrowed is not None and not narrowed.counts_all
    row = Row(
        name=name,
        event=event.name,
        pmu=event.pmu.name,
        plugin=event.pmu.plugin,
        labels=dict(event.pmu.labels),
        unit=event.unit,
        scale=event.scale,
        offset=event.offset if event.kind == "gauge" else 0,
        kind=event.kind,
        scope=scope.value,
        place=place,
        counters=cell.counters,
        cgroup=own_cgroup(event) or "",
        filter=event.filter,
        every=event.every,
        expression_scale=event.expression_scale,
        bit_names=event.bit_names,
        caveat="; ".join(filter(None, caveats)) or None,
        sources=sources,
        keys=tuple(dict.fromkeys(filter(None, keys))),
        aliases=tuple(dict.fromkeys((name, event.text, *aliases))),
        step=step if event.kind == "counter" else 0,
        refresh=event.refresh,
        min_window=event.min_window if event.kind == "counter" else None,
        identity=event.pmu.identity,
        failure=failure,
        narrowed=Missing(narrowed.reason, narrowed.remedy) if narrowed and counts_less else None,
        summary=event.summary if event.kind == "gauge" else "last",
        device=event.pmu.device,
        redundant=is_redundant(event),
        subject=event.subject or event.pmu.subject,
        known_as=event.pmu.known_as,
        warn_above=event.warn_above,
        from_zero=event.since_open and event.kind != "gauge" and event.pmu.news is not None,
    )
    if event.kind == "histogram":
        values: dict[str, Any] = {"value_unit": event.unit, "value_scale": event.scale}
        return row._replace(kind="counter", unit="", scale=1, expression_scale=None, **values)
    return row
