"""Writes a recording, a whole line at a time."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from pmuctl._api.errors import PluginError, PmuctlError
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Tick
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.sheet import Query, Sheet
from pmuctl._record import schema
from pmuctl._record.schema import Constant, Device, End, Header, Remark, Setup, encode
from pmuctl._resolve.catalog import Catalog

_MOST_REASONS = 1000  # a plugin may fail in new words at every tick
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def refuse_existing(path: str) -> None:
    if os.path.isfile(path):
        raise PmuctlError(f"{path} exists", "choose another name, or add --force to replace it")


class Recorder:
    """After a failed write it tells `on_failure` and writes no more, so the file stays sound."""

    def __init__(self, path: str, *, force: bool, on_failure: Callable[[str], None]) -> None:
        self._path = path
        self._on_failure = on_failure
        self._reasons: dict[Missing, int] = {}
        self._setup: Setup | None = None
        # A pipe or a device has no content to lose.
        replace = force or (os.path.exists(path) and not os.path.isfile(path))
        flags = os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if replace else os.O_EXCL)
        try:
            self._descriptor: int | None = os.open(path, flags, 0o666)
        except OSError as error:
            if not force:
                refuse_existing(path)
            raise PmuctlError(f"cannot write {path}: {error.strerror}") from None

    def begin(self, header: Header) -> None:
        system = os.uname()
        host = {
            "name": system.nodename,
            "kernel": system.release,
            "machine": system.machine,
            "cpus": str(os.cpu_count()),
        }
        header = header._replace(started=time.strftime("%Y-%m-%dT%H:%M:%S%z"), host=host)
        self._write({"format": schema.FORMAT, "version": schema.VERSION, **encode(header)})

    def begin_run(self, setup: Setup) -> None:
        self._write({"type": "run", **(encode(setup) if setup != self._setup else {})})
        self._setup = setup

    def tick(self, tick: Tick) -> None:
        if len(self._reasons) > _MOST_REASONS:
            self._reasons.clear()
        record: dict[str, Any] = {
            "type": "tick",
            "time_ns": tick.time_ns,
            "duration_ns": tick.duration_ns,
            "raw": tick.raws,
            "enabled": _run_lengths(tick.enabled),
        }
        if tick.running != tick.enabled:
            record["running"] = _run_lengths(tick.running)
        missing = {}
        if 0 in tick.running:
            missing = {row: raw for row, raw in enumerate(tick.raws) if isinstance(raw, Missing)}
            record["raw"] = [None if row in missing else raw for row, raw in enumerate(tick.raws)]
        for key, reasons in ("missing", missing), ("partial", tick.partial), ("lost", tick.lost):
            if reasons:
                record[key] = self._numbered(reasons)
        self._write(record)

    def end_run(self, end: End) -> None:
        self._write({"type": "end", **encode(end)})

    def _numbered(self, reasons: Mapping[int, Missing]) -> dict[int, int]:
        for why in reasons.values():
            if why not in self._reasons:
                self._reasons[why] = len(self._reasons)
                self._write({"type": "reason", "id": self._reasons[why], **encode(why)})
        return {row: self._reasons[why] for row, why in reasons.items()}

    def _write(self, record: Mapping[str, Any]) -> None:
        data = (_to_json(record) + "\n").encode()
        try:
            while data and self._descriptor is not None:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self.close()
            self._on_failure(f"cannot write {self._path}: {error.strerror}; recording has stopped")

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            try:
                os.close(descriptor)
            except OSError as error:  # a network file system may fail only now
                self._on_failure(f"cannot write {self._path}: {error.strerror}")


def _run_lengths(values: Sequence[int]) -> list[tuple[int, int]]:
    return [(value, len(list(same))) for value, same in groupby(values)]


def setup_of(catalog: Catalog, query: Query, target: Target, meter: Meter, sheet: Sheet) -> Setup:
    """All that is needed to show a run, and to derive more from it, without any plugin."""
    pmus = list(dict.fromkeys(event.pmu for event in query.events))
    known = {("constant", "target_cpu", ""): float(bool(target.cpus))} | (
        query.book.constants if query.book else {}
    )
    defined = [f for each in query.book.defined.values() for f in each] if query.book else []
    return Setup(
        rows=sheet.rows,
        devices=[Device(p.name, p.plugin, p.identity, p.labels) for p in pmus if not p.absent],
        remarks=[
            *(Remark(row, "hopeless", why) for row, why in meter.hopeless.items()),
            *(Remark(row, "narrowed", why) for row, why in dict(meter.narrowings()).items()),
        ],
        metrics=[program.formula for program in query.metrics],
        rules=[program.formula for program in query.rules],
        # Of two with one name and PMU the first is used: the one that the run knew.
        definitions=[*defined, *_metrics_on_offer(catalog, query, defined)],
        constants=[
            Constant(*key, missing=value) if isinstance(value, Missing) else Constant(*key, value)
            for key, value in known.items()
        ],
    )


def _metrics_on_offer(catalog: Catalog, query: Query, defined: list[Formula]) -> list[Formula]:
    """The metrics of the recorded PMUs that were not asked for, for a later `report -M`."""
    used = {event.pmu for event in query.events if event.pmu.type >= 0}
    on_cpus = {pmu.plugin for pmu in used if pmu.scope.per_cpu}
    taken = {formula.name.lower() for formula in defined}
    formulas = []
    for pmu in catalog.pmus(*sorted({pmu.plugin for pmu in used})) if used else ():
        if pmu in used or (pmu.scope.per_cpu and pmu.plugin in on_cpus):
            try:
                metrics = catalog._lookup.metrics(pmu)
            except PluginError:
                continue  # its events were found another way
            formulas += [
                Formula.of(metric, None if pmu.scope.per_cpu else pmu)
                for metric in metrics
                if metric.name.lower() not in taken
            ]
    return formulas
