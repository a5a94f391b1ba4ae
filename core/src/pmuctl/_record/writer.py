"""Writes a recording, a whole line at a time."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from pmuctl._api.cpuid import cpu_model
from pmuctl._api.histogram import Histogram
from pmuctl._api.pmu import Scope
from pmuctl._api.readings import Missing
from pmuctl._api.root import without_command
from pmuctl._api.secrets import concealed
from pmuctl._measure.batch import safe_gap
from pmuctl._measure.meter import Meter
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Tick
from pmuctl._measure.timeline import Timeline
from pmuctl._measure.totals import ends, joined_rows
from pmuctl._metrics.formula import Formula
from pmuctl._perf import TARGET_CPU
from pmuctl._record import schema
from pmuctl._record.clocks import clocks_at
from pmuctl._record.schema import (
    NEWER,
    Constant,
    Device,
    Drive,
    Header,
    Joined,
    Remark,
    Setup,
    encode,
)
from pmuctl._results.stream import Consumer, Mark, RunEnd
from pmuctl._results.table import Table
from pmuctl._results.view import View
from pmuctl._sources.query import Query

_MOST_REASONS = 1000  # a plugin may fail in new words at every tick
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Recorder(Consumer):
    """`write` is given each line, and whether there are counts by then."""

    def __init__(self, header: Header, query: Query, write: Callable[[str, bool], None]) -> None:
        system = os.uname()
        host = {
            "name": system.nodename,
            "kernel": system.release,
            "machine": system.machine,
            "cpus": str(os.cpu_count()),
        }
        if model := cpu_model(query.catalog.host):
            host["cpu"] = model
        self._header = header._replace(
            started=time.strftime(schema.TIME_FORMAT),
            host=host,
            command=tuple(map(concealed, header.command)),
        )
        self._query = query
        self._write = write
        self._reasons: dict[Missing, int] = {}
        self._setup: Setup | None = None
        self._ticks = 0
        self._has_counts = False
        self._meter: Meter | None = None

    def attach(self, timeline: Timeline, meter: Meter) -> None:
        """A run that is attached has its clocks and its devices' lifetime totals recorded."""
        self._meter = meter

    def _put(self, record: Mapping[str, Any]) -> None:
        self._write(_to_json(record) + "\n", self._has_counts)

    def _put_with_reasons(self, record: Mapping[str, Any]) -> None:
        """Leaves out remedies' command lines: pasting one from someone else's file is unsafe."""
        self._write(
            without_command(_to_json(record), lambda text: _to_json(text)[1:-1]) + "\n",
            self._has_counts,
        )

    def start(self, table: Table) -> None:
        if self._setup is None:
            self._put({"format": schema.FORMAT, "version": schema.VERSION, **encode(self._header)})
        setup = _setup(self._query, table)
        self._put_with_reasons({"type": "run", **(encode(setup) if setup != self._setup else {})})
        self._setup, self._rows, self._ticks, self._changes = setup, table.events, 0, 0
        #: The rows that older readers would misread.
        self._apart = {number for number, row in enumerate(self._rows) if row.summary != "last"}

    def mark(self, mark: Mark) -> None:
        self._changes += 1
        self._put({"type": "mark", **encode(mark)})

    def join(self, table: Table) -> None:
        numbers, self._rows = joined_rows(self._rows, table.events), table.events
        self._apart.update(numbers)
        self._changes += 1
        rows = {number: table.events[number] for number in numbers}
        joined = Joined(numbers, list(rows.values()), _remarks(rows))
        self._put_with_reasons({"type": "join", **encode(joined)})

    def tick(self, view: View) -> None:
        tick, self._ticks, self._has_counts = view.tick, self._ticks + 1, True
        raws, rest = tick.raws, ""
        if not view.is_plain or view.table.failed or tick.slack or tick.restarts or self._apart:
            if len(self._reasons) > _MOST_REASONS:
                self._reasons.clear()
            tick, gaps = self._split(tick)
            raws, gaps = tick.raws, self._gaps(tick) | gaps
            raws, rest = gaps.pop("raw", raws), f",{_to_json(gaps)[1:-1]}".rstrip(",")
        if self._ticks == 1 and self._meter is not None:
            clocks = clocks_at(self._query.catalog.host, self._meter.start_ns)
            rest += f',"clocks":{_to_json(encode(clocks))}'
        # By hand, as the encoder would be most of a tick's cost.
        values = repr(raws).replace(" ", "").replace("None", "null")
        self._write(
            f'{{"type":"tick","number":{self._ticks},"time_ns":{tick.time_ns},'
            f'"duration_ns":{tick.duration_ns},"raw":{values},'
            f'"enabled":{_run_lengths(tick.enabled)},"window":{_run_lengths(tick.windows)}{rest}}}\n',
            True,
        )

    def _split(self, tick: Tick) -> tuple[Tick, dict[str, Any]]:
        """What every reader of version 1 can take, and the keys that hold the rest."""
        assert self._setup is not None
        rest: dict[str, Any] = {}
        if tick.ranges:
            rest["ranges"] = {row: ends(tick, row) for row in tick.ranges}
        if tick.histograms:
            rest["histograms"] = {row: _buckets(each) for row, each in tick.histograms.items()}
        if not (apart := sorted(self._apart.union(tick.floats))):
            return tick, rest
        own = tick.rearranged(apart)
        columns = {"raw": own.raws, "enabled": _runs(own.enabled), "window": _runs(own.windows)}
        floats = {"floats": sorted(own.floats)} if own.floats else {}
        rest["apart"] = {"rows": apart, **columns, **self._gaps(own), **floats}
        taken = set(apart)
        sources = [None if row in taken else row for row in range(len(self._setup.rows))]
        old = tick.rearranged(sources)
        raws = [NEWER if row is None else tick.raws[row] for row in sources]
        return old._replace(raws=raws), rest

    def _gaps(self, tick: Tick) -> dict[str, Any]:
        """The keys that a plain tick lacks."""
        rare = {"slack": tick.slack, "restarts": tick.restarts, "lags": tick.lags}
        record: dict[str, Any] = {key: value for key, value in rare.items() if value}
        if tick.running != tick.enabled:
            record["running"] = _runs(tick.running)
        missing = {}
        if 0 in tick.running:
            missing = {row: raw for row, raw in enumerate(tick.raws) if isinstance(raw, Missing)}
            record["raw"] = [None if row in missing else raw for row, raw in enumerate(tick.raws)]
        for key, reasons in ("missing", missing), ("partial", tick.partial), ("lost", tick.lost):
            if reasons:
                record[key] = self._numbered(reasons)
        return record

    def end(self, run: RunEnd) -> None:
        more = {"changes": self._changes, "lifetimes": self._lifetimes()}
        more["safe_gaps"] = self._safe_gaps()
        more = {key: value for key, value in more.items() if value}
        self._put({"type": "end", **encode(run.ended), "ticks": self._ticks, **more})

    def _safe_gaps(self) -> dict[int, float]:
        """Between two recordings further apart, a lifetime total may have wrapped unseen."""
        if (meter := self._meter) is None:
            return {}
        return {
            row: gap
            for event, rows in zip(self._query.events, meter.layout.event_rows, strict=False)
            if event.kind == "counter" and (gap := safe_gap(event)) and math.isfinite(gap)
            for row in rows
        }

    def _lifetimes(self) -> dict[int, float]:
        """They tell which part of a device's count another recording has too."""
        if (meter := self._meter) is None:
            return {}
        readings = meter.latest_readings()
        return {
            row: reading
            for event, rows in zip(self._query.events, meter.layout.event_rows, strict=False)
            if event.pmu.scope is Scope.DEVICE and event.kind == "counter" and not event.since_open
            for row in rows
            if isinstance(reading := readings.get(row), (int, float))
        }

    def _numbered(self, reasons: Mapping[int, Missing]) -> dict[int, int]:
        for why in reasons.values():
            if why not in self._reasons:
                self._reasons[why] = len(self._reasons)
                self._put_with_reasons({"type": "reason", "id": self._reasons[why], **encode(why)})
        return {row: self._reasons[why] for row, why in reasons.items()}


def _buckets(histogram: Histogram) -> dict[str, Any]:
    buckets = [
        (None if math.isinf(low) else low, None if math.isinf(high) else high, count)
        for (low, high), count in histogram.buckets.items()
    ]
    return {"sum": histogram.sum, "buckets": buckets}


def _remarks(rows: Mapping[int, Row]) -> list[Remark]:
    return [
        *(Remark(number, "hopeless", row.failure) for number, row in rows.items() if row.failure),
        *(Remark(number, "narrowed", row.narrowed) for number, row in rows.items() if row.narrowed),
    ]


def _runs(values: Sequence[int]) -> list[tuple[int, int]]:
    return [(value, len(list(same))) for value, same in groupby(values)]


def _run_lengths(values: Sequence[int]) -> str:
    if values and values.count(values[0]) == len(values):
        return f"[[{values[0]},{len(values)}]]"
    return _to_json(_runs(values))


def _setup(query: Query, table: Table) -> Setup:
    """All that is needed to show a run, and to derive more from it, without any plugin."""
    known = {("constant", TARGET_CPU, ""): float(bool(query.target.cpus))} | (
        query.names.constants if query.names else {}
    )
    defined = [f for each in query.names.defined.values() for f in each] if query.names else []
    return Setup(
        rows=table.events,
        devices=[
            Device(p.name, p.plugin, p.identity, p.labels, p.pushed)
            for p in query.pmus
            if not p.absent
        ],
        drives=[Drive(name, sorted(own)) for name, own in table.drives.items()],
        remarks=_remarks(dict(enumerate(table.events))),
        metrics=[program.formula for program in query.metrics],
        rules=[program.formula for program in query.rules],
        # Of two with one name and PMU the first is used: the one that the run knew.
        definitions=[*defined, *_metrics_on_offer(query, defined)],
        constants=[
            Constant(*key, missing=value) if isinstance(value, Missing) else Constant(*key, value)
            for key, value in known.items()
        ],
    )


def _metrics_on_offer(query: Query, defined: list[Formula]) -> list[Formula]:
    """The metrics of the recorded PMUs that were not asked for, for a later `report -M`."""
    used = {event.pmu for event in query.events if event.pmu.type >= 0}
    on_cpus = {pmu.plugin for pmu in used if pmu.scope.per_cpu}
    taken = {formula.name.lower() for formula in defined}
    return [
        Formula.of(metric, pmu)
        for pmu in (query.catalog.pmus(*sorted({pmu.plugin for pmu in used})) if used else ())
        if pmu in used or (pmu.scope.per_cpu and pmu.plugin in on_cpus)
        for metric in query.catalog._metrics(pmu)
        if metric.expression and metric.name.lower() not in taken
    ]
