"""Assertions: expressions that must hold."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl._api.errors import ExpressionError
from pmuctl._api.readings import Missing
from pmuctl._measure.tick import CAUGHT_UP, Tick
from pmuctl._metrics.bind import Figure, Outcome
from pmuctl._metrics.formula import Formula
from pmuctl._parse.expressions import COMPARISONS, parse_expression


def rule_formula(text: str) -> Formula:
    nodes = [parse_expression(text)]
    for node in nodes:
        operators = node.text.split() if node.kind == "chain" else []
        # `1 < x < 3` would compare the 0 or 1 of the first half with 3, and never fail.
        if len(operators) > 1 and operators[0] in COMPARISONS:
            raise ExpressionError(
                "comparisons cannot be chained",
                "write a < b & b < c",
                position=node.position,
                text=text,
            )
        nodes += node.operands
    # No metric's name has a space, so a rule is never mistaken for one that it names.
    return Formula(f"assert {text}", text, typed=True)


class Verdicts:
    """Collects the first failure of each rule on each device."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], str] = {}

    def failures(self, rules: Sequence[str] | None = None) -> list[str]:
        return [
            line for (text, _), line in self._failures.items() if rules is None or text in rules
        ]

    def check_interval(self, rules: Sequence[Figure], tick: Tick) -> None:
        """A rule on gauges alone must hold at every reading, not only at the last."""
        for rule in rules:
            if not (rule.only_gauges and tick.duration_ns):
                continue
            outcome, when = rule.compute(tick), f"at {tick.time_ns / 1e9:.3f} s"
            if isinstance(outcome.value, Missing):
                self._fail(rule, f"no data: {outcome.value} ({when})")
            elif outcome.value == 0:
                self._fail(rule, f"{_evidence(rule, outcome)} {when}")

    def check_total(self, rules: Sequence[Figure], total: Tick) -> None:
        for rule in rules:
            outcome = rule.compute(total)
            if outcome.value is None or isinstance(outcome.value, Missing):
                self._fail(rule, f"no data: {outcome.value or 'it was never read'}")
            elif not outcome.value:
                self._fail(rule, _evidence(rule, outcome))
            elif outcome.partial not in (None, CAUGHT_UP):
                self._fail(
                    rule, f"{_evidence(rule, outcome)}, but that is partial: {outcome.partial}"
                )

    def _fail(self, rule: Figure, why: str) -> None:
        row = rule.row
        serial = f" (serial {row.labels['serial']})" if row.labels.get("serial") else ""
        where = " ".join(filter(None, (row.pmu + serial, row.place, row.cgroup)))
        text = rule.formula.expression
        message = f"assertion '{text}' failed{f' on {where}' if where else ''}: {why}"
        self._failures.setdefault((text, where), message)


def _evidence(rule: Figure, outcome: Outcome) -> str:
    shown = [
        f"{name} = {value:.15g}"
        for name, slot in rule.program.named.items()
        if not isinstance(value := outcome.slots[slot], Missing)
    ]
    return ", ".join(shown) or "it is false"
