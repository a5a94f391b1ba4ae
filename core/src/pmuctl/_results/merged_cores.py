"""Binds expressions to rows of which some add up the kinds of core of a hybrid CPU."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row, RowFinder
from pmuctl._metrics.bind import bind
from pmuctl._metrics.compute import BoundMetric
from pmuctl._metrics.program import Program

_MIXED = Missing(
    "it mixes a total over all kinds of core with an event of one kind", "leave --hybrid-merge out"
)


def bind_merged(programs: Sequence[Program], rows: Sequence[Row]) -> list[BoundMetric]:
    finder = RowFinder(rows)
    bound = bind([_summing_totals(program, finder) for program in programs], rows)
    return [_unless_mixed(metric, rows) for metric in bound]


def _summing_totals(program: Program, finder: RowFinder) -> Program:
    """`sum()` has noted a total under its first PMU, as the rows were yet to be made."""

    def as_in_rows(addend: Row) -> Row:
        rows = (finder.rows[number] for number in finder.find(addend.name))
        return next((addend._replace(pmu=r.pmu) for r in rows if addend.pmu in r.core_pmus), addend)

    program = copy.copy(program)
    program.addends = list(map(as_in_rows, program.addends))
    return program


def _unless_mixed(metric: BoundMetric, rows: Sequence[Row]) -> BoundMetric:
    """A task's count on one kind is scaled up to all its time, so it is no share of the total."""
    used = [rows[number] for number in metric.input_rows]
    kinds = {pmu for row in used for pmu in row.core_pmus}
    if not any(row.pmu in kinds for row in used):
        return metric
    return BoundMetric(metric.program, rows, [_MIXED] * len(metric.inputs), metric.row)
