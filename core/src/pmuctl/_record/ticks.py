"""Checks a recorded tick, and makes it a `Tick` again."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from pmuctl._api.histogram import Histogram
from pmuctl._api.readings import Missing
from pmuctl._measure import histograms
from pmuctl._measure.lag import Lag
from pmuctl._measure.tick import Tick
from pmuctl._record.schema import LARGEST

_LONGEST_TIME = 1 << 100
_RARE_KEYS = frozenset(["floats", "missing", "partial", "lost", "restarts", "slack", "lags"])


def decode_tick(
    record: dict[str, Any], first_rows: int, rows: int, reasons: Mapping[int, Missing]
) -> Tick:
    """The run began with `first_rows`, and has `rows` by now. Raises ValueError."""
    times = record["time_ns"], record["duration_ns"]
    tick = _columns(record, times, first_rows, reasons)
    if "apart" in record or rows != first_rows:
        numbers = record["apart"]["rows"]
        if not set(range(first_rows, rows)) <= set(numbers) <= set(range(rows)):
            raise ValueError(f"it does not have {rows} values")
        tick = _overlaid(
            tick, _columns(record["apart"], times, len(numbers), reasons), numbers, rows
        )
    if "ranges" in record:
        ranges = _by_row(record["ranges"], rows)
        if not all(len(each) == 2 and all(map(_is_number, each)) for each in ranges.values()):
            raise ValueError("a range is not valid")
        tick = tick._replace(ranges={row: (a, None, b) for row, (a, b) in ranges.items()})
    if "histograms" in record:
        found = _by_row(record["histograms"], rows)
        tick = tick._replace(histograms={row: _histogram(each) for row, each in found.items()})
    return tick


def decode_numbers(record: dict[str, Any], rows: int) -> dict[int, float]:
    numbers = _by_row(record, rows)
    if not all(map(_is_number, numbers.values())):
        raise ValueError("a lifetime total or a safe gap is not a number")
    return numbers


def _columns(
    record: dict[str, Any], times: tuple[int, int], rows: int, reasons: Mapping[int, Missing]
) -> Tick:
    raws = numbers = record["raw"]
    enabled = running = _expand(record["enabled"], rows)
    if "running" in record:
        running = _expand(record["running"], rows)
    if type(raws) is not list or len(raws) != rows:
        raise ValueError(f"it does not have {rows} values")
    if 0 in running:
        if any((raw is None) == bool(time) for raw, time in zip(raws, running, strict=True)):
            raise ValueError("its values and their times disagree")
        numbers = [raw for raw in raws if raw is not None]
    if floats := record.get("floats", ()):
        if not (set(floats) <= set(range(rows)) and all(map(_is_number, numbers))):
            raise ValueError("a value is not a number")
    elif numbers and not (
        set(map(type, numbers)) == {int} and max(-min(numbers), max(numbers)) < LARGEST
    ):
        raise ValueError("a value is not a whole number")
    windows = _expand(record["window"], rows) if "window" in record else ()
    if _RARE_KEYS.isdisjoint(record) and _is_time(times[0]) and _is_time(times[1]):
        return Tick(*times, raws, enabled, running, windows)
    missing, partial, lost = (
        {row: reasons[id] for row, id in _by_row(record.get(key, {}), rows).items()}
        for key in ("missing", "partial", "lost")
    )
    for row, why in missing.items():
        if raws[row] is not None:
            raise ValueError("a value is there and missing too")
        raws[row] = why
    restarts, slack = record.get("restarts", 0), _by_row(record.get("slack", {}), rows)
    lags = {row: Lag(*lag) for row, lag in _by_row(record.get("lags", {}), rows).items()}
    of_lags = (time for lag in lags.values() for time in (*lag[:2], lag[3]))
    if not all(map(_is_time, (*times, restarts, *slack.values(), *of_lags))):
        raise ValueError("its times are not valid")
    lags = {row: lag._replace(stale=bool(lag.stale)) for row, lag in lags.items()}
    columns = raws, enabled, running, windows
    return Tick(*times, *columns, slack, partial, lost, {}, restarts, lags, {}, floats)


def _overlaid(tick: Tick, apart: Tick, numbers: list[int], rows: int) -> Tick:
    """`tick` with the rows of `apart`, which have these numbers."""
    first = len(tick.raws)
    both: dict[str, Any] = {"floats": [first + row for row in apart.floats]}
    for name in ("raws", "enabled", "running", "windows"):
        both[name] = [*getattr(tick, name), *getattr(apart, name)]
    for name in ("slack", "partial", "lost", "lags"):
        moved = {first + row: each for row, each in getattr(apart, name).items()}
        both[name] = {**getattr(tick, name), **moved}
    places = {number: first + at for at, number in enumerate(numbers)}
    return tick._replace(**both).rearranged([places.get(row, row) for row in range(rows)])


def _histogram(record: dict[str, Any]) -> Histogram:
    buckets = {
        (-math.inf if low is None else low, math.inf if high is None else high): count
        for low, high, count in record["buckets"]
    }
    histogram = Histogram(buckets, record.get("sum"))
    if not histograms.is_valid(histogram):
        raise ValueError("a histogram is not valid")
    return histogram


def _by_row(record: dict[str, Any], rows: int) -> dict[int, Any]:
    found = {int(row): each for row, each in record.items()} if record else {}
    if found and not 0 <= min(found) <= max(found) < rows:
        raise ValueError("it names a row that is not there")
    return found


def _is_number(value: object) -> bool:
    return (type(value) is int or type(value) is float) and abs(value) < LARGEST


def _is_time(value: object) -> bool:
    return type(value) is int and 0 <= value < _LONGEST_TIME


def _expand(pairs: list[list[int]], rows: int) -> list[int]:
    times: list[int] = []
    for time, count in pairs:
        if not (_is_time(time) and 0 <= count <= rows - len(times)):
            raise ValueError("its times are not valid")
        times += [time] * count
    if len(times) != rows:
        raise ValueError(f"it does not have {rows} times")
    return times
