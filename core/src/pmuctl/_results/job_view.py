"""The view of a total that was pooled over ranks or hosts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Raw
from pmuctl._measure.totals import ordered_range
from pmuctl._metrics.compute import BoundMetric
from pmuctl._metrics.program import Program
from pmuctl._results.figure import Figure, Note, State
from pmuctl._results.pooling import Total
from pmuctl._results.table import Table
from pmuctl._results.view import Level, View

OF_ONE_MACHINE = Missing("it has a meaning only for one machine", "see each host")
_OF_ONE_SOURCE = Missing("it relates gauges that are of different ranks or hosts", "see each one")


def is_rate(unit: str) -> bool:
    """Whether figures in it add up over devices and machines that run at the same time."""
    return unit.endswith(("/s", "/sec", "W", "IOPS"))


class JobView(View):
    """With a `flaw`, every figure is partial, also one that rests on the time alone."""

    __slots__ = ("flaw", "lacks")

    def __init__(
        self,
        total: Total,
        programs: tuple[Sequence[Program], Sequence[Program]] = ((), ()),
        drives: Mapping[str, Sequence[str]] | None = None,
        phase: str = "",
        flaw: Missing | None = None,
    ) -> None:
        self.lacks = total.lacks
        is_summed = any(program.addends for each in programs for program in each)
        total, sums = _with_sums(total) if is_summed else (total, {})
        table, tick = Table(total.rows, *programs, drives), total.tick
        if total.sums:
            table.rules = [_rebound(rule, total, sums, is_rule=True) for rule in table.rules]
            table.metrics = [_rebound(each, total, sums, is_rule=False) for each in table.metrics]
            table.rows = [*table.events, *(metric.row for metric in table.metrics)]
        if flaw:
            tick = tick._replace(partial=_with_flaw(tick.partial, flaw)).as_partial(flaw)
        super().__init__(table, tick, phase=phase)
        self.flaw = flaw

    def evaluate(self, metric: BoundMetric, gauges: Sequence[Level] = ()) -> Figure | None:
        figure = super().evaluate(metric, gauges)
        if self.flaw and figure and figure.state in (State.WHOLE, State.NARROWED):
            notes = Note("partial", "partial", self.flaw), *figure.notes
            return figure._replace(state=State.PARTIAL, notes=notes)
        return figure


def job_row(name: str) -> Row:
    """For a figure of the job itself: a rank or a number of them, or else a time in nanoseconds."""
    row = Row(name, name, "", scope="target")
    return row if "_rank" in name else row._replace(unit="s", scale=1e-9)


def with_figures(total: Total, values: Mapping[str, Raw]) -> Total:
    """With hidden rows for the job's own figures, so that expressions can name them."""
    rows = [job_row(name)._replace(keys=(name,), hidden=True) for name in values]
    count = len(total.rows)
    tick = total.tick.rearranged([*range(count), *[None] * len(rows)])
    for number in range(count, count + len(rows)):
        tick = tick.with_zero(number)
    tick = tick._replace(raws=[*tick.raws[:count], *values.values()])
    return total._replace(rows=[*total.rows, *rows], tick=tick)


def _with_flaw(partial: Mapping[int, Missing], flaw: Missing) -> dict[int, Missing]:
    return {row: Missing(f"{flaw}; {why.reason}", why.remedy) for row, why in partial.items()}


def _with_sums(total: Total) -> tuple[Total, dict[int, int]]:
    """With a hidden row for each pooled gauge's sum, which `sum()` means; and those rows."""
    count = len(total.rows)
    numbers = {row: count + at for at, row in enumerate(total.sums)}
    nameless: list[Row] = [
        total.rows[n]._replace(keys=(), aliases=(), hidden=True) for n in numbers
    ]
    tick = total.tick.rearranged([*range(count), *numbers])
    raws, ranges = list(tick.raws), dict(tick.ranges)
    for row, sums in total.sums.items():
        if sums is not None:
            least, raws[numbers[row]], greatest = sums
            low, _, high = ordered_range(total.rows[row], least, greatest, 0)
            ranges[numbers[row]] = low, None, high
    tick = tick._replace(raws=raws, ranges=ranges)
    return Total([*total.rows, *nameless], tick, total.sums), numbers


def _rebound(
    metric: BoundMetric, total: Total, sums: Mapping[int, int], *, is_rule: bool
) -> BoundMetric:
    """One source's greatest reading says nothing of another's, though their ranges bound a rule."""
    pairs = list(zip(metric.program.inputs, metric.inputs, strict=True))
    apart = {row for wanted, row in pairs if row in total.sums and wanted.addend is None}
    inputs = list(metric.inputs)
    for at, (wanted, row) in enumerate(pairs):
        if isinstance(row, int) and row in total.sums:
            if wanted.addend is not None:
                inputs[at] = sums[row]
            elif len(apart) > 1 and not is_rule:
                inputs[at] = _OF_ONE_SOURCE
    is_same = inputs == metric.inputs
    return metric if is_same else BoundMetric(metric.program, total.rows, inputs, metric.row)
