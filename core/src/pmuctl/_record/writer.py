"""Writes a recording, a whole line at a time."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from pmuctl._api.readings import Missing
from pmuctl._api.root import without_command
from pmuctl._measure.tick import Tick
from pmuctl._metrics.formula import Formula
from pmuctl._perf import TARGET_CPU
from pmuctl._record import schema
from pmuctl._record.schema import Constant, Device, Drive, Header, Remark, Setup, encode
from pmuctl._results.stream import Consumer, RunEnd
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
        self._header = header._replace(started=time.strftime("%Y-%m-%dT%H:%M:%S%z"), host=host)
        self._query = query
        self._write = write
        self._reasons: dict[Missing, int] = {}
        self._setup: Setup | None = None
        self._ticks = 0
        self._has_counts = False

    def _put(self, record: Mapping[str, Any]) -> None:
        self._write(_to_json(record) + "\n", self._has_counts)

    def _put_with_reasons(self, record: Mapping[str, Any]) -> None:
        """A command line to paste is for the moment. From a file it could be a stranger's."""
        self._write(
            without_command(_to_json(record), lambda text: _to_json(text)[1:-1]) + "\n",
            self._has_counts,
        )

    def start(self, table: Table) -> None:
        if self._setup is None:
            self._put({"format": schema.FORMAT, "version": schema.VERSION, **encode(self._header)})
        setup = _setup(self._query, table)
        self._put_with_reasons({"type": "run", **(encode(setup) if setup != self._setup else {})})
        self._setup, self._ticks = setup, 0

    def tick(self, view: View) -> None:
        tick, self._ticks, self._has_counts = view.tick, self._ticks + 1, True
        raws, rest = tick.raws, ""
        if not view.is_plain or view.table.failed or tick.slack or tick.restarts:
            gaps = self._gaps(tick)
            raws, rest = gaps.pop("raw", raws), f",{_to_json(gaps)[1:-1]}".rstrip(",")
        # By hand, as the encoder would be most of a tick's cost.
        values = repr(raws).replace(" ", "").replace("None", "null")
        self._write(
            f'{{"type":"tick","number":{self._ticks},"time_ns":{tick.time_ns},'
            f'"duration_ns":{tick.duration_ns},"raw":{values},'
            f'"enabled":{_run_lengths(tick.enabled)},"window":{_run_lengths(tick.windows)}{rest}}}\n',
            True,
        )

    def _gaps(self, tick: Tick) -> dict[str, Any]:
        """The keys that a plain tick lacks."""
        if len(self._reasons) > _MOST_REASONS:
            self._reasons.clear()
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
        self._put({"type": "end", **encode(run.ended), "ticks": self._ticks})

    def _numbered(self, reasons: Mapping[int, Missing]) -> dict[int, int]:
        for why in reasons.values():
            if why not in self._reasons:
                self._reasons[why] = len(self._reasons)
                self._put_with_reasons({"type": "reason", "id": self._reasons[why], **encode(why)})
        return {row: self._reasons[why] for row, why in reasons.items()}


def _runs(values: Sequence[int]) -> list[tuple[int, int]]:
    return [(value, len(list(same))) for value, same in groupby(values)]


def _run_lengths(values: Sequence[int]) -> str:
    if values and values.count(values[0]) == len(values):
        return f"[[{values[0]},{len(values)}]]"
    return _to_json(_runs(values))


def _setup(query: Query, table: Table) -> Setup:
    """All that is needed to show a run, and to derive more from it, without any plugin."""
    pmus = list(dict.fromkeys(event.pmu for event in query.events))
    known = {("constant", TARGET_CPU, ""): float(bool(query.target.cpus))} | (
        query.names.constants if query.names else {}
    )
    defined = [f for each in query.names.defined.values() for f in each] if query.names else []
    rows = list(enumerate(table.events))
    return Setup(
        rows=table.events,
        devices=[Device(p.name, p.plugin, p.identity, p.labels) for p in pmus if not p.absent],
        drives=[Drive(name, sorted(own)) for name, own in table.drives.items()],
        remarks=[
            *(Remark(number, "hopeless", row.failure) for number, row in rows if row.failure),
            *(Remark(number, "narrowed", row.narrowed) for number, row in rows if row.narrowed),
        ],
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
        Formula.of(metric, None if pmu.scope.per_cpu else pmu)
        for pmu in (query.catalog.pmus(*sorted({pmu.plugin for pmu in used})) if used else ())
        if pmu in used or (pmu.scope.per_cpu and pmu.plugin in on_cpus)
        for metric in query.catalog._metrics(pmu)
        if metric.name.lower() not in taken
    ]
