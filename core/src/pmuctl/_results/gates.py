"""Judges assertions. A gate passes only on evidence."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._metrics.bounds import truth
from pmuctl._metrics.compute import BoundMetric
from pmuctl._metrics.names import rule_text
from pmuctl._results.figure import Figure, State
from pmuctl._results.phases import no_phase
from pmuctl._results.readings import Readings, rebound
from pmuctl._results.stream import Consumer, RunEnd, Summary
from pmuctl._results.table import Table
from pmuctl._results.view import Level, View

TOO_COARSE = "measure more work or for longer, or judge the counters themselves"


def lacks_drive(drive: str, name: str) -> str:
    return f"no data: {drive} has no {name}; leave it out of --device, or gate it on what it has"


def narrowed(figure: Figure, row_name: str | None) -> str:
    """`row_name` is what to write so as to ask for just what was counted, if anything does."""
    asked = f" (to accept that, name {row_name})" if row_name else ""
    return f"that is narrowed{asked}: {figure.cause('narrowed')}"


class Gates(Consumer):
    """Collects the first failure of each rule on each device."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], str] = {}
        self._readings: list[Readings] = []

    def failures(self, rules: Sequence[str] | None = None) -> list[str]:
        """A line for each failure of the given assertions, or of any."""
        texts = None if rules is None else list(map(rule_text, rules))
        failed = self._failures.items()
        return [line for (text, _), line in failed if texts is None or text in texts]

    def start(self, table: Table) -> None:
        self._readings = rebound((), table.rules)
        if table.drives:
            self._check_drives(table)

    def join(self, table: Table) -> None:
        self._readings = rebound(self._readings, table.rules)

    def _check_drives(self, table: Table) -> None:
        """A rule on what drives have must be answered by every drive that the user named."""
        rows: dict[tuple[str, str], list[int]] = {}
        for rule in table.rules:
            for wanted, row in zip(rule.program.inputs, rule.inputs, strict=True):
                if isinstance(row, int) and "/" not in wanted.name:
                    # Each drive's own metric may rest on other events.
                    name = wanted.name if wanted.name in rule.program.named else ""
                    rows.setdefault((rule.formula.text, name), []).append(row)
        for (text, name), numbers in rows.items():
            for drive in table.drives_lacking(numbers):
                self._fail(text, drive, lacks_drive(drive, name or "such metric"))

    def tick(self, view: View) -> None:
        for readings in self._readings:
            if readings.metric.formula.phase in ("", view.phase):
                for moment in readings.at_tick(view):
                    self._judge(readings.metric, *moment)

    def end(self, run: RunEnd) -> None:
        totals = run.totals
        for rule in run.total.table.rules:
            if total := totals.get(rule.formula.phase):
                self._judge(rule, total)
            else:
                self._fail(
                    rule.formula.text, "", f"no data: {no_phase(rule.formula.phase, run.phases)}"
                )
        for readings in self._readings:
            if total := totals.get(readings.metric.formula.phase):
                for moment in readings.at_end(total):
                    self._judge(readings.metric, *moment)

    def summary(self, summary: Summary) -> None:
        failed = {text for text, _ in self._failures}
        if flaw := summary.flaw():
            for text in {rule.formula.text: None for rule in summary.total.table.rules}:
                if text not in failed:
                    self._fail(text, "", flaw)

    def _judge(
        self, rule: BoundMetric, view: View, gauges: Sequence[Level] = (), time: float | None = None
    ) -> None:
        if why := objection(rule, view, gauges, time, _evidence):
            self._fail(rule.formula.text, where_of(rule.row), why)

    def _fail(self, text: str, where: str, why: str) -> None:
        message = f"assertion '{text}' failed{f' on {where}' if where else ''}: {why}"
        self._failures.setdefault((text, where), message)


def where_of(row: Row) -> str:
    serial = f" (serial {row.labels['serial']})" if row.labels.get("serial") else ""
    return " ".join(filter(None, (row.pmu + serial, row.place, row.cgroup)))


def truth_of(figure: Figure) -> bool | None:
    """Whether a rule's figure is true; None if it has no number, or its bounds leave that open."""
    if figure.missing is not None:
        return None
    return truth(figure.bounds) if figure.bounds else bool(figure.value)


def objection(
    rule: BoundMetric,
    view: View,
    gauges: Sequence[Level],
    time: float | None,
    spell: Callable[[BoundMetric, View, Sequence[Level]], str],
) -> str | None:
    """Why the rule fails, if it does. `spell` gives the values that it rests on."""
    when = "" if time is None else f" at {time:.3f} s"
    figure = view.evaluate(rule, gauges)
    if figure is None or figure.missing is not None:
        return f"no data{when}: {figure.missing if figure else 'it was never read'}"
    holds = truth_of(figure)
    if holds and (figure.state is State.WHOLE or (when and _is_provisional(rule, view))):
        return None
    evidence = spell(rule, view, gauges) + when
    if holds is False:
        return evidence
    if figure.state is State.PARTIAL:
        return f"{evidence}, but that is partial: {figure.cause('partial')}"
    if figure.state is State.NARROWED:
        rows = (view.table.events[row] for row in rule.input_rows)
        name = next((r.name for r in rows if r.names_narrowing), None)
        spelt = name and name.replace("-", "\\-").replace("/", "@")
        if name and rule.program.hidden_inputs:  # which the user cannot write otherwise
            return f"{evidence}, but {narrowed(figure, None)}; to accept that, add --all-user"
        return f"{evidence}, but {narrowed(figure, spelt)}"
    if figure.age:
        return f"{evidence}, but {figure.cause('age')}"
    if any(isinstance(level, tuple) for level in gauges):
        return f"{evidence}; only the ends of that range are known, and it fails between them"
    if figure.is_bucketed:
        return f"{evidence}, which its buckets are too wide to decide; use a bucket's bound"
    return f"{evidence}, which is too coarse to decide; {TOO_COARSE}"


def _is_provisional(rule: BoundMetric, view: View) -> bool:
    """Whether a later reading will make up for this one. If none does, the total is partial."""
    whys = [why for row in rule.input_rows if (why := view.tick.partial.get(row))]
    return bool(whys) and all(why.pending for why in whys)


def _evidence(rule: BoundMetric, view: View, gauges: Sequence[Level]) -> str:
    computed, shown = view.compute(rule, gauges), []
    for name, slot in rule.program.named.items():
        if not isinstance(value := computed.slots[slot], Missing):
            low, high = computed.slot_bounds[slot] if computed.bounds else (value, value)
            shown.append(f"{name} = {value:.15g}" + f" ({low:.6g} to {high:.6g})" * (low != high))
    return ", ".join(shown) or "it is false"
