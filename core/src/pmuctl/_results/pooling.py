"""Makes one total of those of several ranks or hosts, row by row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._measure.histograms import HistogramSums
from pmuctl._measure.lag import Lag, worst
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import DISABLED, IDLE, Raw, Tick, renumber
from pmuctl._measure.totals import ends, ordered_range
from pmuctl._perf import DURATION

_LACKING = Missing("it was not counted there")
_UNNAMED = Missing("its source never named it", "if it may be 0, have that sent first")
_NO_PHASE = Missing("those that count it had no such phase")
_OTHER_KIND = Missing("it is of another kind or unit there")


class Total(NamedTuple):
    rows: Sequence[Row]
    #: A row whose raw value is None is counted in another total.
    tick: Tick
    #: For a gauge of several sources: the sums of their least, their own and their greatest value.
    #: None where only one source has read it in this phase.
    sums: Mapping[int, tuple[float, float, float] | None] = {}
    #: By row and reason: who has no such row.
    lacks: Mapping[int, Mapping[Missing, Sequence[str]]] = {}


def as_one(flaws: Sequence[str]) -> Missing | None:
    return Missing(some_of(flaws, 3, "; ")) if flaws else None


def row_keys(rows: Sequence[Row]) -> list[tuple[object, ...]]:
    """The same for the same row of another run. An event may have been asked for twice."""
    seen: Counter[object] = Counter()
    keys: list[tuple[object, ...]] = []
    for row in rows:
        key = _asked_as(row), row.event, row.filter, row.pmu, row.place, row.cgroup
        seen[key] += 1
        keys.append((*key, seen[key]))
    return keys


def aligned(phase: Total, whole: Total) -> Total:
    """A phase's total under the whole run's rows, as a format has one layout for both."""
    if phase is whole:
        return whole
    numbers = {
        (key, row.scale, _measure(row)): number
        for number, (row, key) in enumerate(zip(phase.rows, row_keys(phase.rows), strict=True))
    }
    pairs = zip(whole.rows, row_keys(whole.rows), strict=True)
    sources = [numbers.get((key, row.scale, _measure(row))) for row, key in pairs]
    tick = phase.tick.rearranged(sources)
    raws = [
        row.failure or _NO_PHASE if raw is None else raw
        for row, raw in zip(whole.rows, tick.raws, strict=True)
    ]
    sums = dict.fromkeys(whole.sums) | renumber(phase.sums, sources)
    return Total(whole.rows, tick._replace(raws=raws), sums, renumber(phase.lacks, sources))


def _asked_as(row: Row) -> str:
    return row.keys[0] if row.names_narrowing and row.keys else row.name


def _family(row: Row) -> tuple[object, ...]:
    """The same for an event on any device or CPU. Hosts need not have the same of those."""
    names = _asked_as(row).removeprefix(f"{row.pmu}/").strip("/"), row.event
    # One PMU has the energy of all packages, with their numbers in its events' names.
    is_numbered = row.scope == "device" and row.unit == "J"
    return *(name.rstrip("0123456789" * is_numbered) for name in names), row.filter


class _Cell:
    """One row's total so far."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.raw: Any = None
        self.counters = self.enabled = self.running = self.slack = self.sources = 0
        #: By how much its window is longer than its run, where that is furthest from 0.
        self.excess_ns = 0
        self.extremes: list[float] = []
        self.sums: tuple[float, ...] = (0, 0, 0)
        self.lag: Lag | None = None
        self.is_float = False
        self.idle: Missing | None = None
        self.lost: Missing | None = None
        #: By reason: who has no number, or a partial one.
        self.gaps: dict[Missing, list[str]] = {}

    def add(self, who: str, total: Total, number: int, *, is_same_source: bool) -> bool:
        """Returns whether there was a number to add."""
        row, tick = total.rows[number], total.tick
        raw = tick.raws[number]
        if self.row.failure and not row.failure:
            self.row = row
        if isinstance(raw, Missing) and raw in (IDLE, DISABLED):
            self.idle = raw
        elif isinstance(raw, Missing):
            self.gaps.setdefault(raw, []).append(who)
        elif raw is not None and _measure(row) != _measure(self.row):
            raw = None
            self.gaps.setdefault(_OTHER_KIND, []).append(who)
        if why := tick.partial.get(number):
            self.gaps.setdefault(why, []).append(who)
        if not isinstance(raw, (int, float)):
            return False
        self._describe(row)
        factor = 1 if row.scale == self.row.scale else row.scale / self.row.scale
        if row.kind == "gauge":
            self._add_level(total, number, raw * factor, factor, is_same_source)
        else:
            self.raw = (self.raw or 0) + raw * factor
            self.excess_ns = max(self.excess_ns, tick.windows[number] - tick.duration_ns, key=abs)
        self.is_float |= number in tick.floats or factor != 1
        self.counters += row.counters
        self.enabled += tick.enabled[number]
        self.running += tick.running[number]
        self.slack = max(self.slack, tick.slack.get(number, 0))
        self.lost = self.lost or tick.lost.get(number)
        if lag := tick.lags.get(number):
            self.lag = worst((self.lag or lag, lag))
        return True

    def _describe(self, other: Row) -> None:
        row = self.row
        if other.name != row.name:
            row = row._replace(name=_asked_as(row))
        if (other.narrowed and not row.narrowed) or other.step > row.step:
            narrowed, step = row.narrowed or other.narrowed, max(row.step, other.step)
            row = row._replace(narrowed=narrowed, step=step)
        if other.caveat and other.caveat not in (row.caveat or ""):
            row = row.with_caveat(other.caveat)
        if not (set(other.keys) <= set(row.keys) and other.hidden >= row.hidden):
            keys = tuple(dict.fromkeys((*row.keys, *other.keys)))
            row = row._replace(keys=keys, hidden=row.hidden and other.hidden)
        self.row = row

    def _add_level(self, total: Total, number: int, raw: Any, factor: float, is_same: bool) -> None:
        """Of different sources, the worst stands: the greatest, or every bit that is set."""
        row, seen = self.row, [raw, *(each * factor for each in ends(total.tick, number))]
        self.extremes = [min(*self.extremes, *seen, raw), max(*self.extremes, *seen, raw)]
        if self.raw is None or (is_same and row.summary == "last"):
            self.raw = raw
        elif row.bit_names and type(raw) is type(self.raw) is int:
            self.raw |= raw
        else:
            self.raw = (max if (row.summary != "least") == (row.scale > 0) else min)(self.raw, raw)
        if is_same:
            self.sources, self.sums = 1, (self.extremes[0], self.raw, self.extremes[1])
            return
        own = [each * factor for each in total.sums.get(number) or ()] or [
            min(seen),
            raw,
            max(seen),
        ]
        # Each source's offset is a part of its value.
        offset = row.offset / row.scale if self.sources and row.offset else 0
        self.sums = tuple(old + new + offset for old, new in zip(self.sums, own, strict=True))
        self.sources += 1 + (number in total.sums)


def _measure(row: Row) -> tuple[object, ...]:
    return row.kind, row.unit, row.offset, row.value_unit, row.value_scale, bool(row.scale)


class Pool:
    """Counts add up, histograms are pooled, and a gauge keeps its worst value and its range."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[object, int] = {}
        self._cells: list[_Cell] = []
        self._histograms = HistogramSums()
        self._families: dict[object, set[str]] = {}
        self._restarts = 0

    def add(self, who: str, total: Total, shared: Collection[int] = ()) -> None:
        """The `shared` rows are of a source that others may have read too, or not at all."""
        self.names.append(who)
        self._restarts = max(self._restarts, total.tick.restarts)
        for number, (row, key) in enumerate(zip(total.rows, row_keys(total.rows), strict=True)):
            at = self._numbers.setdefault(key, len(self._cells))
            if at == len(self._cells):
                self._cells.append(_Cell(row))
            if number not in shared:
                self._families.setdefault(_family(row), set()).add(who)
            is_added = self._cells[at].add(who, total, number, is_same_source=number in shared)
            if is_added and number in total.tick.histograms:
                self._histograms.add({at: total.tick.histograms[number]})

    def total(self, duration_ns: int, absent: Mapping[Missing, Sequence[str]] = {}) -> Total:
        """`absent` has, by reason, those that were not added, and so lack every row."""
        rows, raws, partial, lacks = [], list[Raw](), {}, {}
        for number, cell in enumerate(self._cells):
            row, raw, without = cell.row, cell.raw, dict(absent)
            having = self._families.get(_family(row))
            if having and len(having) < len(self.names):
                lacking = [name for name in self.names if name not in having]
                without[_UNNAMED if row.from_zero else _LACKING] = lacking
            if without:
                lacks[number] = without
            gaps = {**cell.gaps, **without}
            why = self._reason(gaps) if gaps else None
            if raw is None:
                raw = row.failure or why or cell.idle or IDLE
            elif why:
                partial[number] = why
            if row.event == DURATION and cell.raw is not None and cell.counters > 1:
                raw, cell.counters = duration_ns + cell.excess_ns, 1
                cell.enabled = cell.running = raw
            is_summed = row.kind == "counter" and cell.counters
            rows.append(row._replace(counters=cell.counters) if is_summed else row)
            raws.append(raw)
        cells = list(enumerate(self._cells))
        tick = Tick(
            duration_ns,
            duration_ns,
            raws,
            [cell.enabled for cell in self._cells],
            [cell.running for cell in self._cells],
            [max(duration_ns + cell.excess_ns, 0) for cell in self._cells],
            slack={number: cell.slack for number, cell in cells if cell.slack},
            partial=partial,
            lost={number: cell.lost for number, cell in cells if cell.lost},
            ranges={number: _range(cell) for number, cell in cells if cell.extremes},
            restarts=self._restarts,
            lags={number: cell.lag for number, cell in cells if cell.lag},
            histograms=self._histograms.totals(),
            floats={number for number, cell in cells if cell.is_float},
        )
        sums: Any = {number: cell.sums for number, cell in cells if cell.sources > 1}
        return Total(rows, tick, sums, lacks)

    def _reason(self, gaps: Mapping[Missing, Sequence[str]]) -> Missing:
        """It says who, unless it is the same for all."""
        first, names = next(iter(gaps.items()))
        if len(gaps) == 1 and list(names) == self.names:
            return first
        each = [f"{some_of(names)}: {why.reason}" for why, names in gaps.items()]
        return Missing(some_of(each, 3, "; "), first.remedy)


def _range(cell: _Cell) -> tuple[float, None, float]:
    least, _, greatest = ordered_range(cell.row, cell.extremes[0], cell.extremes[1], 0)
    return least, None, greatest
