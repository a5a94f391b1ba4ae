"""What each assertion came to on each device, also where it held."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._metrics.compute import BoundMetric
from pmuctl._results.evidence import digits_for, span, unit_of
from pmuctl._results.gates import Gates, objection, truth_of, where_of
from pmuctl._results.stream import RunEnd, Summary
from pmuctl._results.view import Level, View


class Outcome(enum.Enum):
    """The worst is first."""

    FAILED = "failed"
    #: It fails the gate as well.
    NO_EVIDENCE = "no evidence"
    PASSED = "passed"


class Verdict(NamedTuple):
    rule: str
    outcome: Outcome
    #: The values that it rests on, and the cause of a failure.
    detail: str
    #: As the message about a failure names the device; and its row, if it has one.
    where: str = ""
    row: Row | None = None


class _Range(NamedTuple):
    least: float
    greatest: float
    digits: int
    unit: str


class Verdicts(Gates):
    def __init__(self, spell_unit: Callable[[str], str]) -> None:
        super().__init__()
        self._spell_unit = spell_unit
        self._rows: dict[tuple[str, str], Row] = {}
        #: That of each name in a rule, over readings and runs.
        self._ranges: dict[tuple[str, str], dict[str, _Range]] = {}
        self._objections: dict[tuple[str, str], tuple[Outcome, str]] = {}
        self._flaw: str | None = None

    def _fail(self, text: str, where: str, why: str) -> None:
        super()._fail(text, where, why)
        self._objections.setdefault((text, where), (Outcome.NO_EVIDENCE, why))

    def _judge(
        self, rule: BoundMetric, view: View, gauges: Sequence[Level] = (), time: float | None = None
    ) -> None:
        known = len(self._objections)
        super()._judge(rule, view, gauges, time)
        if len(self._objections) > known:
            figure, key = view.evaluate(rule, gauges), (rule.formula.text, where_of(rule.row))
            is_false = figure is not None and truth_of(figure) is False
            why = objection(rule, view, gauges, time, self._evidence) or ""
            self._objections[key] = Outcome.FAILED if is_false else Outcome.NO_EVIDENCE, why

    def _unit(self, rule: BoundMetric, name: str, view: View) -> str:
        return self._spell_unit(unit_of(rule, name, view.table.events))

    def _evidence(self, rule: BoundMetric, view: View, gauges: Sequence[Level]) -> str:
        computed, shown = view.compute(rule, gauges), []
        digits = digits_for(rule, computed.slots)
        for name, slot in rule.program.named.items():
            if not isinstance(value := computed.slots[slot], Missing):
                low, high = computed.slot_bounds[slot] if computed.bounds else (value, value)
                text = f"{name} = {span([value], digits, self._unit(rule, name, view))}"
                shown.append(text + f" ({span((low, high), max(digits, 6))})" * (low != high))
        return ", ".join(shown) or "it is false"

    def end(self, run: RunEnd) -> None:
        super().end(run)
        for rule in run.total.table.rules:
            key = rule.formula.text, where_of(rule.row)
            self._rows[key] = rule.row
            if total := run.totals.get(rule.formula.phase):
                ranges = self._ranges.setdefault(key, {})
                for name, value, digits in _values(rule, total):
                    unit = self._unit(rule, name, total)
                    old = ranges.get(name, _Range(value, value, digits, unit))
                    ends = min(old.least, value), max(old.greatest, value)
                    ranges[name] = _Range(*ends, max(old.digits, digits), unit)

    def summary(self, summary: Summary) -> None:
        super().summary(summary)
        self._flaw = self._flaw or summary.flaw()

    def verdicts(self) -> Iterator[Verdict]:
        """If a rule fails as a whole, no device is shown as having passed it."""
        for key in dict.fromkeys([*self._rows, *self._failures]):
            (rule, where), row = key, self._rows.get(key)
            ranges = self._ranges.get(key, {}).items()
            values = ", ".join(f"{name} = {span(r[:2], r.digits, r.unit)}" for name, r in ranges)
            if found := self._objections.get(key):
                yield Verdict(rule, *found, where, row)
            elif (rule, "") in self._failures and (rule, "") not in self._rows:
                continue
            elif self._flaw:
                yield Verdict(rule, Outcome.NO_EVIDENCE, self._flaw, where, row)
            else:
                yield Verdict(rule, Outcome.PASSED, values or "it is true", where, row)


def _values(rule: BoundMetric, total: View) -> Iterator[tuple[str, float, int]]:
    """Each with the digits that it needs."""
    for gauges in total.readings(rule.gauges):
        slots = total.compute(rule, gauges).slots
        for name, slot in rule.program.named.items() if slots else ():
            if not isinstance(value := slots[slot], Missing):
                yield name, value, digits_for(rule, slots)
