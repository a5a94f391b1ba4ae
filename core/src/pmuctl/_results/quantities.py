"""What to draw of a table: amounts as rates, histograms as percentiles, and each thing once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from pmuctl._measure.rows import Row
from pmuctl._metrics.compute import BoundMetric
from pmuctl._metrics.dimensions import Dimension, dimension_of
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.operations import Value
from pmuctl._metrics.program import Program
from pmuctl._perf import DURATION
from pmuctl._results.table import Table

_PERCENTILES = (0.5, 0.9, 0.99)
#: Stands among a histogram's shares.
_MEAN = -1.0


class Quantity(NamedTuple):
    #: The event or metric that it is named for.
    row: Row
    unit: str
    #: An event's row, for its rate or its reading; or what computes it.
    source: int | BoundMetric
    #: Whether it is of a stretch of time, and not of a moment.
    is_over_window: bool
    #: Whether its row is an amount, which was divided by the time.
    is_derived_rate: bool = False
    #: For the values of a histogram: `mean`, or a percentile such as `p99.9`.
    statistic: str = ""
    description: str = ""

    @property
    def key(self) -> Hashable:
        """The same in each table of a recording."""
        return _identity(self.row), self.unit, self.statistic


def quantities(table: Table) -> list[Quantity]:
    """Of rows that say the same, a rate with a unit goes first, and then the event."""
    found: dict[Hashable, tuple[int, int, Quantity]] = {}
    shares: dict[int, set[float]] = {}
    for number in table.shown:
        row, metric, dimension = table.rows[number], table.metric(number), _dimension(table, number)
        if is_time(table, number) or (metric and metric.program.over_time):
            continue
        if statistic := _statistic(dimension):
            shares.setdefault(statistic[0], set()).add(statistic[1])
            continue
        if row.value_unit is not None:
            shares.setdefault(number, set()).update(_PERCENTILES)
        rank = 1 if metric is None else 0 if dimension.time_power and row.unit else 2
        key = meaning(table, number)
        if key not in found or rank < found[key][0]:
            found[key] = rank, number, _quantity(table, number, dimension)
    placed = [each[1:] for each in found.values()]
    for number, own in shares.items():
        placed += [(number, each) for each in _statistics(table, number, sorted(own))]
    ordered = sorted(placed, key=lambda each: (each[0], not each[1].statistic))
    return list({quantity.key: quantity for _, quantity in ordered}.values())


def is_time(table: Table, number: int) -> bool:
    """Whether a row is just the time that passed."""
    dimension = _dimension(table, number)
    is_metric = dimension.factor is not None and dimension.time_power == 1
    return is_metric or table.rows[number].event == DURATION


def meaning(table: Table, number: int) -> Hashable:
    """Equal for rows that differ only in their unit, or as an amount does from its rate."""
    dimension = _dimension(table, _counter_per_cpu_second(table, number))
    weights = [(term, weight) for term, weight in (dimension.weights or {}).items() if weight]
    terms = sorted(((_identity(table.events[t[0]]), *t[1:]), w) for t, w in weights if t)
    if not terms or len(terms) < len(weights):
        return _identity(table.rows[number])
    shares = tuple((term, f"{weight / terms[0][1]:.9g}") for term, weight in terms)
    return shares, dimension.time_power - (dimension.degree == 1)


def _counter_per_cpu_second(table: Table, number: int) -> int:
    """perf's rates are per second of CPU time. The row of what one counts, or else `number`."""
    metric = table.metric(number)
    if metric is None or metric.formula.typed or not metric.row.unit.endswith("/sec"):
        return number
    rows = {each: table.events[each] for each in metric.input_rows}
    others = [each for each, row in rows.items() if not (row.per_cpu and row.unit == "msec")]
    return others[0] if (len(rows), len(others)) == (2, 1) else number


def _identity(row: Row) -> tuple[str, ...]:
    return row.name, row.pmu, row.event, row.filter or "", row.place, row.cgroup, row.kind


def _dimension(table: Table, number: int) -> Dimension:
    if metric := table.metric(number):
        return dimension_of(metric, table.events)
    return Dimension(int(table.rows[number].kind == "counter"), {(number, "value", 0): 1})


def _statistic(dimension: Dimension) -> tuple[int, float] | None:
    """The histogram's row and the share, if it is just a percentile or the mean of one."""
    terms = list(dimension.weights or ())
    if len(terms) != 1 or terms[0] is None or dimension.time_power:
        return None
    row, measure, share = terms[0]
    return {"quantile": (row, share), "mean": (row, _MEAN)}.get(measure)


def _quantity(table: Table, number: int, dimension: Dimension) -> Quantity:
    row, metric, is_amount = table.rows[number], table.metric(number), dimension.degree == 1
    unit = f"{row.unit}/s" if is_amount else row.unit
    if row.value_unit is not None:  # its own figure would work out percentiles again
        return Quantity(row, unit, _over(table, number, f"count(x) / {DURATION}", unit), True, True)
    if metric is None:
        return Quantity(row, unit, number, is_amount, is_amount)
    if is_amount:
        metric = metric.per_second()
    description = metric.formula.expression if metric.formula.typed else metric.formula.description
    return Quantity(row, unit, metric, bool(metric.counters), is_amount, "", description)


def _statistics(table: Table, number: int, shares: Sequence[float]) -> Iterator[Quantity]:
    row = table.events[number]
    for share in shares:
        name, expression = f"p{100 * share:.8g}", f"quantile(x, {share!r})"
        if share == _MEAN:
            name, expression = "mean", "mean(x)"
        unit = row.value_unit or ""
        yield Quantity(row, unit, _over(table, number, expression, unit), True, statistic=name)


def _over(table: Table, number: int, expression: str, unit: str) -> BoundMetric:
    """A metric in which `x` is that event."""
    program = Program(Formula("", expression, unit), _NoNames())
    row = table.events[number]._replace(unit=unit, kind="metric")
    return BoundMetric(program, table.events, [number], row)


class _NoNames:
    def metrics(self, name: str) -> Sequence[Formula]:
        return ()

    def constant(self, kind: str, name: str, pmu: str) -> Value:
        return 0.0

    def rows(self, name: str) -> Sequence[Row]:
        return ()
