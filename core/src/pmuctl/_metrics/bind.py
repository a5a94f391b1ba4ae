"""Binds programs to rows, once, and computes their figures from each tick."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP, DISABLED, Tick
from pmuctl._metrics.formula import same_drive
from pmuctl._metrics.program import NOT_A_NUMBER, Input, Program, Value

#: Counters whose times differ by more than this share were not counted together.
_SAME_SPAN = 0.05
_UNEVEN = Missing("its events were not counted over the same time")


class Outcome(NamedTuple):
    """A figure at one tick. `value` is None where one of its events was not due."""

    value: Value | None
    #: Why a number does not cover the whole time.
    partial: Missing | None = None
    #: The values of the events and metrics that the expression names.
    slots: Sequence[Value] = ()


class Figure:
    """One metric or assertion for one device, CPU or thread."""

    def __init__(
        self, program: Program, rows: Sequence[Row], inputs: list[int | Missing], about: Row
    ) -> None:
        self.program = program
        self.formula = program.formula
        self.inputs = inputs
        self.input_rows = list(dict.fromkeys(row for row in inputs if isinstance(row, int)))
        #: The figure as a row of its own.
        self.row = about
        #: The row that it is shown beside, if it does not get its own.
        self.anchor: int | None = None
        self._rows = rows
        self._counters = [row for row in self.input_rows if rows[row].kind == "counter"]
        self._scalers = [
            _input_scaler(rows[row], wanted) if isinstance(row, int) else float
            for wanted, row in zip(program.inputs, inputs, strict=True)
        ]

    @property
    def only_gauges(self) -> bool:
        return bool(self.input_rows) and not self._counters

    def compute(self, tick: Tick) -> Outcome:
        values: list[Value] = []
        steps: list[float] = []
        for row, scale in zip(self.inputs, self._scalers, strict=True):
            raw = tick.raws[row] if isinstance(row, int) else row
            if raw is None:
                return Outcome(None)
            values.append(raw if isinstance(raw, Missing) else float(scale(raw)))
            steps.append(
                abs(raw) if row in self._counters and not isinstance(raw, Missing) else math.inf
            )
        seconds = self._seconds(tick)
        if seconds is _UNEVEN:
            return Outcome(_UNEVEN)
        slots = self.program.run(values, steps, seconds)
        result = slots[self.program.result]
        if isinstance(result, Missing):
            return Outcome(result, None, slots)
        partial = next((tick.partial[row] for row in self.input_rows if row in tick.partial), None)
        result *= self.formula.scale
        return Outcome(result if math.isfinite(result) else NOT_A_NUMBER, partial, slots)

    def _seconds(self, tick: Tick) -> Value:
        """The time that the counters cover: for a late or seldom-read one, not the tick's."""
        rows = self._rows
        counted = [row for row in self._counters if tick.running[row]]
        odd = [
            row
            for row in counted
            if rows[row].every
            or tick.partial.get(row) == CAUGHT_UP
            or (row in tick.partial and not rows[row].per_cpu)
        ]
        if not odd:
            return tick.duration_ns / 1e9 if tick.duration_ns else DISABLED
        # A kernel counter's own times are those of its threads, not of the clock.
        spans = [tick.duration_ns if rows[row].per_cpu else tick.enabled[row] for row in counted]
        if max(spans) - min(spans) > _SAME_SPAN * max(spans):
            return _UNEVEN
        if any(rows[row].per_cpu and rows[row].every for row in odd):
            return Missing("the time that a kernel event with every= covers is not known")
        return spans[0] / 1e9


def _input_scaler(row: Row, wanted: Input) -> Callable[[float], float]:
    if wanted.measure != "value":
        count = row.sources if wanted.measure == "source_count" else row.counters // row.sources
        return lambda raw: count
    return scaler(row.expression_scale or row.scale, row.offset)


class RowFinder:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._by_key: dict[str, list[int]] = {}
        self._by_alias: dict[str, list[int]] = {}
        for number, row in enumerate(rows):
            for key in dict.fromkeys(row.keys):
                self._by_key.setdefault(key, []).append(number)
            for alias in {alias.lower() for alias in row.aliases}:
                self._by_alias.setdefault(alias, []).append(number)

    def find(self, name: str, pmu: str = "") -> list[int]:
        """The rows that a name means; those of `pmu` alone, if it has any."""
        found = self._by_key.get(name) or self._by_alias.get(name.lower(), [])
        return [number for number in found if self.rows[number].pmu == pmu] or found


def bind_figures(programs: Sequence[Program], rows: Sequence[Row]) -> list[Figure]:
    finder = RowFinder(rows)
    uses = Counter(program.formula.name for program in programs)
    return [
        figure
        for program in programs
        for figure in _instances(program, finder, shared=uses[program.formula.name] > 1)
    ]


def _instances(program: Program, finder: RowFinder, shared: bool) -> list[Figure]:
    """The program's figures: one for each device, place and cgroup that its events span."""
    rows, formula = finder.rows, program.formula
    found = [finder.find(wanted.name, wanted.pmu) for wanted in program.inputs]
    sites = dict.fromkeys(
        (rows[n].place, rows[n].cgroup) for ns in found for n in ns if rows[n].per_cpu
    )
    anywhere = [rows[n] for ns in found for n in ns][:1] or rows[:1]
    by_site = [_by_site(rows, numbers) for numbers in found]

    owners = _owners(program, rows, found, shared)
    figures = []
    for owner, several in owners:
        for place, cgroup in sites or [(row.place, "") for row in anywhere] or [("", "")]:
            inputs = [
                _pick(wanted, rows, at.get((place, cgroup)) or at.get(None, []), numbers, owner)
                for wanted, numbers, at in zip(program.inputs, found, by_site, strict=True)
            ]
            used = [rows[number] for number in inputs if isinstance(number, int)]
            about = Row(
                name=f"{owner.pmu}/{formula.name}/" if several else formula.name,
                event=formula.name,
                pmu=owner.pmu,
                labels=owner.labels,
                unit=formula.unit,
                kind="metric",
                scope=owner.scope,
                place=place,
                counters=max((row.counters for row in used), default=1),
                cgroup=cgroup,
                caveat=next((row.caveat for row in used if row.caveat), None),
                aliases=(formula.name,),
            )
            figures.append(Figure(program, rows, inputs, about))
    return figures


def _by_site(rows: Sequence[Row], numbers: list[int]) -> dict[tuple[str, str] | None, list[int]]:
    """Rows by place and cgroup. Those that belong to no place, and so to all, are under None."""
    sorted_out: dict[tuple[str, str] | None, list[int]] = {}
    for number in numbers:
        row = rows[number]
        sorted_out.setdefault((row.place, row.cgroup) if row.per_cpu else None, []).append(number)
    return sorted_out


def _owners(
    program: Program, rows: Sequence[Row], found: list[list[int]], shared: bool
) -> list[tuple[Row, bool]]:
    """A row of each PMU to compute for, and whether the figure must be named for that PMU."""
    formula = program.formula
    per_input = [list({rows[n].pmu: rows[n] for n in numbers}.values()) for numbers in found]
    if formula.pmu:
        row = Row("", "", formula.pmu, labels=formula.labels, scope=formula.scope)
        own = (row for each in per_input for row in each if row.pmu == formula.pmu)
        return [(next(own, row), shared or formula.scope == "device")]

    owners: list[Row] = []
    for each in sorted(per_input, key=len, reverse=True):
        if len(each) > 1:
            known = list(owners)
            owners += [row for row in each if not any(_belongs(row, owner) for owner in known)]
    if owners:
        return [(owner, True) for owner in owners]
    devices = {each[0].pmu: each[0] for each in per_input if each and each[0].scope == "device"}
    if len(devices) == 1:
        return [(device, True) for device in devices.values()]
    return [(Row("", "", "", scope="target"), False)]


def _belongs(row: Row, owner: Row) -> bool:
    return row.pmu == owner.pmu or (
        row.plugin != owner.plugin and bool(same_drive(row.labels, owner.labels))
    )


def _pick(
    wanted: Input, rows: Sequence[Row], here: list[int], every: list[int], owner: Row
) -> int | Missing:
    """Which of the rows `here` is the input for `owner`'s figure."""
    if not every:
        return Missing(f"{wanted.name} was not counted")
    fitting = [n for n in here if rows[n].pmu == owner.pmu] or [
        n for n in here if _belongs(rows[n], owner)
    ]
    if not fitting and len({rows[number].pmu for number in every}) == 1:
        # The only one there is serves every device, unless it is plainly another drive's.
        spelt_out = "/" in wanted.name
        fitting = [n for n in here if spelt_out or same_drive(rows[n].labels, owner.labels) is None]
    if not fitting:
        return Missing(f"{owner.pmu or 'this place'} has no {wanted.name}")
    if len({(rows[n].pmu, rows[n].event, rows[n].filter) for n in fitting}) > 1:
        remedy = "write pmu@event@, or give one a name="
        return Missing(f"{wanted.name} means several events", remedy)
    return fitting[0]


def place_beside_events(figures: Iterable[Figure], rows: Sequence[Row]) -> None:
    """Puts each figure that is no device's beside its first event that has none, as perf does."""
    taken: set[int] = set()
    for figure in figures:
        if figure.row.scope != "device" and not figure.formula.overview:
            free = (
                number
                for number in figure.input_rows
                if number not in taken
                and not rows[number].hidden
                and rows[number].place == figure.row.place
                and figure.row.pmu in ("", rows[number].pmu)
            )
            figure.anchor = next(free, None)
            if figure.anchor is not None:
                taken.add(figure.anchor)
