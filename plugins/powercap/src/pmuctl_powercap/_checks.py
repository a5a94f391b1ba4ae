"""Checks that energy rises under load, for `pmuctl doctor --verify`."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl import Catalog, Check, Comparison, Count, Missing, Session, Trial, read_text
from pmuctl_powercap._counters import NEVER_COUNTED, needs_root
from pmuctl_powercap._events import most_watts
from pmuctl_powercap._zones import Zone

#: The zones that always draw something. Cores and graphics may be switched off.
_LEAST_WATTS = {"package": 0.05, "dram": 0.001, "psys": 0.05}
_REST, _LOAD = 0.25, 1.0  # seconds


class _Run(NamedTuple):
    counted: Count
    #: The file's text before the idle pause, then before and after each of pmuctl's two readings.
    texts: tuple[str | None, ...]
    #: When each was read.
    times: tuple[float, ...]


def checks(trial: Trial) -> Iterator[Check]:
    zones = [zone for pmu in trial.pmus for zone in pmu.state.found if zone.kind in _LEAST_WATTS]
    runs = functools.cache(lambda: _measure(trial.catalog, zones))

    def judge(zone: Zone) -> Comparison | Missing:
        return _judge(zone, runs()[zone])

    for zone in zones:
        name = f"{zone.name} rises under load, at a possible power"
        yield Check(name, functools.partial(judge, zone))


def _work(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(10_000))


def _measure(catalog: Catalog, zones: list[Zone]) -> dict[Zone, _Run]:
    looks: list[list[str | None]] = []
    times: list[float] = []

    def look() -> None:
        looks.append([read_text(zone.counter) for zone in zones])
        times.append(time.monotonic())

    names = [f"powercap/{zone.name}/" for zone in zones]
    events = catalog.resolve(*names)
    look()
    if any(looks[0]):
        time.sleep(_REST)
    look()
    with Session(*events, catalog=catalog) as session:
        look()
        if any(looks[0]):
            _work(_LOAD)
        look()
        result = session.read()
        look()
    return {
        zone: _Run(result[name], texts, tuple(times))
        for zone, name, texts in zip(zones, names, zip(*looks, strict=True), strict=True)
    }


def _judge(zone: Zone, run: _Run) -> Comparison | Missing:
    count, times = run.counted, run.times
    joules = [int(text) / 1e6 for text in run.texts if text and text.isdecimal()]
    if len(joules) < len(run.texts):
        return _reason(count)
    if not any(joules):
        return NEVER_COUNTED
    if joules != sorted(joules):
        return Missing("the counter wrapped or was reset meanwhile", "try again")
    inner, outer = joules[3] - joules[2], joules[4] - joules[1]
    seconds = times[3] - times[2]
    least, most = _LEAST_WATTS[zone.kind] * seconds, most_watts(zone) * (times[4] - times[1])
    note = f"{inner / seconds:.3g} W under load"
    if not least <= inner <= most:  # whether or not pmuctl withheld it
        return Comparison(
            inner, least if inner < least else most, "J", allowed=(least, most), note=note
        )
    if count.value is None or count.partial:
        return _reason(count)
    note += f", and {(joules[1] - joules[0]) / (times[1] - times[0]):.3g} W before"
    return Comparison(count.value, inner, "J", allowed=(inner * 0.999, outer * 1.001), note=note)


def _reason(count: Count) -> Missing:
    if count.reason == str(refused := needs_root()):
        return refused
    return Missing(count.reason or "the zone's counter could not be read")
