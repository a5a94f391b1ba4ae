"""The values of a region or an interval, for programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from pmuctl._api.errors import NotCountedError, UnknownRowError
from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._formats.style import reason_of
from pmuctl._formats.text import table
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP, Tick
from pmuctl._metrics.sheet import Sheet


@attrs.frozen(kw_only=True)
class Count:
    """One row: an event or a metric on one PMU."""

    #: The row's name, as `stat` prints it.
    name: str
    event: str
    pmu: str
    #: A counter's change, a gauge's reading or a metric, in `unit`. None if there is none.
    value: float | None
    #: The integer before scaling; None for a metric.
    raw: int | None = None
    unit: str
    #: `counter`, `gauge` or `metric`.
    kind: str
    labels: Mapping[str, str] = attrs.field(hash=False)
    #: Why there is no value, or what to know about the one there is.
    reason: str | None
    #: Whether this machine lacks the event, as opposed to having failed to count it.
    unsupported: bool
    #: Whether a part of the time is left out of `value`.
    partial: bool
    #: The seconds that a counter's change covers: after a gap, more than the interval.
    seconds: float
    #: The share of the time for which it was on the hardware. Below 1, `value` is an estimate.
    share: float = 1.0
    #: From a `Session`: a device counter's lifetime total, or another's since the start.
    lifetime: float | None = None
    #: From a `Session`: when the event was read, as by `time.monotonic_ns`.
    time_ns: int | None = None
    #: The words for the bits that are set.
    flags: tuple[str, ...] = ()
    #: What a metric rests on, where that varies.
    source: str | None = None

    def require(self) -> float:
        """The value. Raises `NotCountedError` if it is missing or partial."""
        if self.value is None or self.partial:
            raise NotCountedError(f"{self.name}: {self.reason}")
        return self.value


class Result(Mapping[str, Count]):
    """Rows by name. Any name that means exactly one row finds it; `all` gives every device's."""

    __slots__ = ("_counts", "_finish", "_sheet", "_tick")

    def __init__(self, sheet: Sheet, finish: Callable[[], Tick]) -> None:
        self._sheet = sheet
        self._finish = finish
        self._tick: Tick | None = None
        self._counts: list[tuple[Row, Count]] | None = None

    def _finished(self) -> Tick:
        if self._tick is None:
            self._tick = self._finish()
        return self._tick

    def _rows(self) -> list[tuple[Row, Count]]:
        if self._counts is None:
            self._counts = list(_counts(self._sheet, self._finished()))
        return self._counts

    @property
    def seconds(self) -> float:
        """The length of the region or the interval."""
        return self._finished().duration_ns / 1e9

    @property
    def time(self) -> float:
        """When it ended, in seconds from the start of counting."""
        return self._finished().time_ns / 1e9

    def all(self, name: str | None = None) -> list[Count]:
        """The rows that `name` means, such as one for each drive; without it, every row."""
        rows = self._rows()
        if name is None:
            return [count for _, count in rows]
        exact = [count for row, count in rows if name == row.name or name in row.keys]
        return exact or [
            count for row, count in rows if name.lower() in map(str.lower, row.aliases)
        ]

    def __getitem__(self, name: str) -> Count:
        found = {count.name: count for count in reversed(self.all(str(name)))}
        if len(found) > 1:
            raise UnknownRowError(
                f"'{name}' means {len(found)} rows: {', '.join(reversed(found))}",
                f"name one, or use all('{name}')",
            )
        if not found:
            raise UnknownRowError(f"no row is named '{name}'", f"there are: {', '.join(self)}")
        return found.popitem()[1]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(count.name for count in self.all()))

    def __len__(self) -> int:
        return len({count.name for count in self.all()})

    def records(self) -> list[dict[str, Any]]:
        """Each row as a dict of plain values, as for JSON or a data frame."""
        return [attrs.asdict(count) | {"flags": list(count.flags)} for count in self.all()]

    def __str__(self) -> str:
        return table([_cells(count) for count in self.all()], [0]).rstrip("\n")

    def __repr__(self) -> str:
        try:
            return f"Result({ {count.name: count.value for count in self.all()} })"
        except NotCountedError:
            return "Result(not ended)"


def _cells(count: Count) -> list[str]:
    if count.value is None:
        value = numbers.placeholder(Missing("", unsupported=count.unsupported))
    else:
        whole = isinstance(count.value, int)
        value = numbers.grouped(str(count.value) if whole else numbers.precise(count.value), ",")
    share = f"counted {count.share:.0%} of the time" if 0 < count.share < 1 else None
    remarks = "; ".join(filter(None, (count.source, *count.flags, count.reason, share)))
    return [value, count.unit, count.name, f"# {remarks}" if remarks else ""]


def _counts(sheet: Sheet, tick: Tick) -> Iterator[tuple[Row, Count]]:
    for number, row in enumerate(sheet.rows):
        raw = tick.raws[number]
        if row.hidden or raw is None:
            continue
        scaled = scaler(row.scale, row.offset)
        lifetime = tick.lifetimes[number] if tick.lifetimes and row.kind == "counter" else None
        enabled, running = tick.enabled[number], tick.running[number]
        own_time = enabled and not row.per_cpu and (row.every or number in tick.partial)
        whole = raw if isinstance(raw, int) else None
        yield (
            row,
            Count(
                **_shared(row, raw, tick.partial.get(number)),
                value=None if isinstance(raw, Missing) else scaled(raw),
                raw=whole,
                seconds=(enabled if own_time else tick.duration_ns) / 1e9,
                share=min(running / enabled, 1.0) if enabled else 1.0,
                lifetime=scaled(lifetime) if isinstance(lifetime, int) else None,
                time_ns=None if whole is None else (tick.read_times or {}).get(number),
                flags=tuple(numbers.set_bits(whole or 0, row.bit_names)),
            ),
        )
    for figure, (value, partial, _) in zip(sheet.figures, sheet.outcomes(tick), strict=True):
        if value is not None:
            yield (
                figure.row,
                Count(
                    **_shared(figure.row, value, partial),
                    value=None if isinstance(value, Missing) else value,
                    seconds=tick.duration_ns / 1e9,
                    source=figure.formula.source,
                ),
            )


def _shared(row: Row, value: object, partial: Missing | None) -> dict[str, Any]:
    return {
        "name": f"{row.name} {row.cgroup}".rstrip(),
        "event": row.event,
        "pmu": row.pmu,
        "unit": row.unit,
        "kind": row.kind,
        "labels": dict(row.labels),
        "reason": reason_of(value, partial, row),
        "unsupported": isinstance(value, Missing) and value.unsupported,
        "partial": partial not in (None, CAUGHT_UP),
    }
