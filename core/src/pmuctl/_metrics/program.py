"""Compiles an expression, with the metrics it refers to, into a flat list of steps."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from pmuctl._api.errors import ExpressionError
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._metrics import bounds
from pmuctl._metrics.addends import addends
from pmuctl._metrics.bounds import Bounds
from pmuctl._metrics.formula import Formula, same_device
from pmuctl._metrics.operations import (
    ARITHMETIC,
    JUDGING,
    NOT_A_NUMBER,
    Value,
    apply,
    if_possible,
    if_precise,
    number_of,
)
from pmuctl._parse.expressions import (
    MOST_NESTING,
    OF_A_HISTOGRAM,
    OVER_TIME,
    PERCENTILES,
    TOO_DEEP,
    Node,
    parse_expression,
)
from pmuctl._perf import DURATION


class Names(Protocol):
    """What the names in an expression mean: on a live host, or in a recording."""

    def metrics(self, name: str) -> Sequence[Formula]:
        """The metric of this name, once for each PMU that has it; empty if it is no metric."""

    def constant(self, kind: str, name: str, pmu: str) -> Value:
        """The value of `#name` (kind `constant`), `has_event` or `strcmp_cpuid_str`."""

    def rows(self, name: str) -> Sequence[Row]:
        """Those of the events that the name means; empty if it means none."""


class Input(NamedTuple):
    """An event that a program reads."""

    name: str
    pmu: str
    #: `value`, `source_count` or `aggr_nr`; of a histogram, `quantile`, `mean` or `count`.
    measure: str = "value"
    #: A quantile's.
    share: float = 0
    #: Within `sum()`: the number of the device among the program's `addends`.
    addend: int | None = None

    @property
    def is_of_histogram(self) -> bool:
        return self.measure in OF_A_HISTOGRAM


#: By slot: what a function over time came to, and its bounds.
OverTime: TypeAlias = Mapping[int, tuple[Value, Bounds]]
#: The slot that it fills, its operation, and the slots of its operands.
Step: TypeAlias = tuple[int, str, tuple[int, ...]]


class Program:
    """Each step fills one slot from earlier ones. Steps of constants are done while compiling, so
    an event on the untaken side of a constant condition is never an input."""

    def __init__(self, formula: Formula, names: Names) -> None:
        self.formula = formula
        #: Each input's slot, in the order of first use.
        self.inputs: dict[Input, int] = {}
        #: Where each input was first written: the expression and the position in it.
        self.written_at: dict[Input, tuple[str, int]] = {}
        #: Those that were first met in a metric which is shown in place of its events.
        self.hidden_inputs: set[Input] = set()
        #: The slots of the events and metrics that the formula itself names.
        self.named: dict[str, int] = {}
        #: The units of those that are metrics.
        self.units: dict[str, str] = {}
        #: The PMUs of the metrics that it refers to, where several have one and none is its own.
        self.candidates: list[Formula] = []
        #: A row of each device that a `sum()` adds up.
        self.addends: list[Row] = []
        #: By slot: a function over time, and the slot of its operand.
        self.over_time: dict[int, tuple[str, int]] = {}
        #: That of any total that it rests on.
        self.narrowed: Missing | None = None
        self._names = names
        self._addend: int | None = None
        #: The functions around the node that is being compiled.
        self._within: list[str] = []
        self._slots: list[Value | None] = []
        self._steps: list[Step] = []
        #: The slots that rest on a rate, a ratio or a product. Others are counters as read.
        self._ratios: set[int] = set()
        self._tolerances: dict[int, tuple[float, list[int]]] = {}
        self._used: list[int] = []
        self._compiled: dict[tuple[object, ...], tuple[int, list[int]]] = {}
        self._path: list[Formula] = []
        self._duration = self._slot(None)
        #: The slots that rest on the time alone.
        self._timed = {self._duration}
        try:
            self.result = self._metric(formula)
        except RecursionError:
            raise ExpressionError(TOO_DEEP, position=0, text=formula.expression) from None
        del self._names  # which would keep a result from being pickled
        self.is_ratio = self.result in self._ratios
        self.counts_steps = bool(self._tolerances)
        self.has_quantiles = any(wanted.measure == "quantile" for wanted in self.inputs)

    def of_slot(self, slot: int) -> Program:
        """The part that computes one slot, less the operands of functions over time."""
        needed = {slot}
        for each, _, operands in reversed(self._steps):
            if each in needed and each not in self.over_time:
                needed.update(operands)
        part = copy.copy(self)
        part.formula, part.result = self.formula._replace(scale=1), slot
        part.inputs = {wanted: at for wanted, at in self.inputs.items() if at in needed}
        part._steps = [step for step in self._steps if step[0] in needed]
        part.over_time = {at: each for at, each in self.over_time.items() if at in needed}
        part.is_ratio = slot in self._ratios
        return part

    def per_second(self) -> Program:
        """The same, divided by the time."""
        rate = copy.copy(self)
        rate._slots, rate._steps = self._slots.copy(), self._steps.copy()
        rate._ratios, rate._timed = self._ratios.copy(), self._timed.copy()
        rate.result = rate._add_step("/", (self.result, self._duration))
        rate.is_ratio = True
        return rate

    def listing(self) -> tuple[Sequence[Value | None], int, Sequence[Step]]:
        """Each slot's constant if it has one, the slot of the time, and the steps."""
        return self._slots, self._duration, self._steps

    def run(
        self, values: Sequence[Value], steps: Sequence[float], seconds: Value, over_time: OverTime
    ) -> list[Value]:
        """Every slot, given each input's value and, if it `counts_steps`, its counter's steps."""
        slots: list[Any] = self._slots.copy()
        slots[self._duration] = seconds
        for at, slot in enumerate(self.inputs.values()):
            slots[slot] = values[at]
        for slot, name, operands in self._steps:
            if name in ARITHMETIC:  # as `apply`, for the usual case
                left, right = slots[operands[0]], slots[operands[1]]
                if type(left) is type(right) is float and right:
                    result = ARITHMETIC[name](left, right)
                    slots[slot] = NOT_A_NUMBER if result - result else result
                    continue
            if name == "tolerance":
                tolerance, used = self._tolerances[slot]
                steps_of = dict(zip(self.inputs.values(), steps, strict=True))
                slots[slot] = if_precise(slots[operands[0]], tolerance, [steps_of[u] for u in used])
            elif name == "at_most":
                slots[slot] = if_possible(*(slots[operand] for operand in operands))
            elif name == "over_time":
                slots[slot] = over_time[slot][0]
            else:
                slots[slot] = apply(name, [slots[operand] for operand in operands])
        return slots

    def sure_failure(self, inputs: Sequence[Missing | None]) -> Missing | None:
        """Why it has no value whatever is counted, given the inputs that never have one."""
        if any(name in ("if", "at_most", "over_time") for _, name, _ in self._steps):
            return None
        values = [why or 1.0 for why in inputs]
        result = self.run(values, [math.inf] * len(inputs), 1.0, {})[self.result]
        return result if isinstance(result, Missing) and result in (*inputs, *self._slots) else None

    def bounds(
        self,
        slots: Sequence[Value],
        inputs: Sequence[Bounds | None],
        seconds: Bounds,
        over_time: OverTime,
        *,
        as_read: bool,
    ) -> list[Bounds]:
        """What each of `run`'s slots may truly be, given that of each input that is not exact."""
        found = [bounds.ANYTHING if isinstance(each, Missing) else (each, each) for each in slots]
        found[self._duration] = seconds
        for slot, given in zip(self.inputs.values(), inputs, strict=True):
            found[slot] = given or found[slot]
        for slot, name, operands in self._steps:
            value = slots[slot]
            if isinstance(value, Missing) or (
                as_read and name in JUDGING and slot not in self._ratios
            ):
                continue  # a condition on counters as they were read is judged as read
            if name == "tolerance":
                found[slot] = found[operands[0]]
            elif name == "over_time":
                found[slot] = over_time[slot][1]
            elif name == "at_most":
                found[slot] = bounds.apply("min", [found[each] for each in operands[:2]], value)
            elif name == "if" and as_read and operands[0] not in self._ratios:
                found[slot] = found[operands[1 if slots[operands[0]] else 2]]
            else:
                found[slot] = bounds.apply(name, [found[each] for each in operands], value)
        return found

    def _slot(self, constant: Value | None) -> int:
        self._slots.append(constant)
        return len(self._slots) - 1

    def _step(self, name: str, *operands: int) -> int:
        known = [value for slot in operands if (value := self._slots[slot]) is not None]
        if len(known) == len(operands):
            return self._slot(apply(name, known))
        return self._add_step(name, operands)

    def _add_step(self, name: str, operands: tuple[int, ...]) -> int:
        slot, varies = self._slot(None), [self._slots[each] is None for each in operands]
        divides = name in ("/", "d_ratio") and varies[1]
        is_timed = [each in self._timed for each in operands]
        # `n < 5 * duration_time` is a rate too.
        sets_against_time = any(is_timed) and sum(varies) > sum(is_timed)
        is_product = name == "*" and all(varies)
        if divides or is_product or sets_against_time or self._ratios.intersection(operands):
            self._ratios.add(slot)
        elif any(is_timed) and name not in JUDGING:
            self._timed.add(slot)
        self._steps.append((slot, name, operands))
        return slot

    def _metric(self, formula: Formula) -> int:
        if formula.missing is not None:
            return self._slot(formula.missing)
        self.narrowed = self.narrowed or formula.narrowed
        key = formula.name, formula.pmu, self._addend, *self._within
        if key not in self._compiled:
            outer, self._used = self._used, []
            self._path.append(formula)
            slot = self._node(parse_expression(formula.expression), formula)
            self._path.pop()
            used, self._used = list(dict.fromkeys(self._used)), outer
            if formula.tolerance is not None and self._slots[slot] is None:
                slot = self._add_step("tolerance", (slot,))
                self._tolerances[slot] = formula.tolerance, used
            if formula.at_most is not None and formula.scale > 0 and self._slots[slot] is None:
                most = f"{formula.at_most:g} {formula.unit}".strip().replace(" %", "%")
                beyond = Missing(f"it would be over {most}, which is impossible", "measure longer")
                limit = self._slot(formula.at_most / formula.scale)
                slot = self._add_step("at_most", (slot, limit, self._slot(beyond)))
            self._compiled[key] = slot, used
        slot, used = self._compiled[key]
        self._used += used
        return slot

    def _node(self, node: Node, formula: Formula) -> int:
        kind = node.kind
        if kind == "number":
            return self._slot(number_of(node.text))
        if kind == "name":
            return self._named(node.text, self._name(node, formula), formula)
        if kind in OF_A_HISTOGRAM:
            return self._of_histogram(node, formula)
        if kind == "sum" or kind in OVER_TIME:
            self._within.append(kind)
            slot = self._sum(node, formula) if kind == "sum" else self._over_time(node, formula)
            self._within.pop()
            return self._named(node.text, slot, formula)
        if kind in ("source_count", "aggr_nr"):
            return self._input(Input(node.text, formula.pmu, kind), node, formula)
        if kind in ("constant", "has_event", "strcmp_cpuid_str"):
            try:
                return self._slot(self._names.constant(kind, node.text, formula.pmu))
            except ExpressionError as error:
                error.position, error.text = node.position, formula.expression
                raise
        first = self._node(node.operands[0], formula)
        if kind == "chain":
            for name, operand in zip(node.text.split(), node.operands[1:], strict=True):
                first = self._step(name, first, self._node(operand, formula))
            return first
        if kind == "if" and (condition := self._slots[first]) is not None:
            if isinstance(condition, Missing):
                return first
            return self._node(node.operands[1 if condition else 2], formula)
        return self._step(kind, first, *[self._node(each, formula) for each in node.operands[1:]])

    def _named(self, text: str, slot: int, formula: Formula) -> int:
        if formula is self.formula and not self._within:
            self.named[text] = slot
        return slot

    def _of_histogram(self, node: Node, formula: Formula) -> int:
        kind, share, shown = node.kind, PERCENTILES.get(node.kind), node.text
        if self._names.metrics(node.text):
            raise _mistake(f"{node.text} is a metric, not a histogram", node, formula)
        if kind == "quantile":
            given = self._slots[self._node(node.operands[0], formula)]
            if not isinstance(given, float) or not 0 <= given <= 1:
                raise _mistake("a quantile is a number from 0 to 1", node.operands[0], formula)
            share, shown = given, f"{shown}, {given:g}"
        measure = kind if share is None else "quantile"
        slot = self._input(Input(node.text, formula.pmu, measure, share or 0), node, formula)
        if share is not None:
            self._ratios.add(slot)
        return self._named(f"{kind}({shown})", slot, formula)

    def _sum(self, node: Node, formula: Formula) -> int:
        outer, total = self._addend, None
        for row in addends(node.operands[0], self._names):
            self._addend = len(self.addends)
            self.addends.append(row)
            slot = self._node(node.operands[0], formula._replace(pmu=""))
            total = slot if total is None else self._step("+", total, slot)
        self._addend = outer
        assert total is not None
        return total

    def _over_time(self, node: Node, formula: Formula) -> int:
        if any(outer in OVER_TIME for outer in self._within[:-1]):
            raise _mistake("one function over time cannot stand within another", node, formula)
        operand = self._node(node.operands[0], formula)
        slot = self._add_step("over_time", (operand,))
        self._ratios.add(slot)
        self.over_time[slot] = node.kind, operand
        return slot

    def _name(self, node: Node, formula: Formula) -> int:
        if node.text == DURATION:
            return self._duration
        definitions = self._names.metrics(node.text)
        if not definitions:
            return self._input(Input(node.text, formula.pmu), node, formula)
        chosen = self._choose(definitions, node.text)
        if isinstance(chosen, Missing):
            return self._slot(chosen)
        trail = [step.name for step in self._path]
        if chosen.name in trail or len(trail) > MOST_NESTING:
            circle = " -> ".join((*trail, chosen.name))
            reason = f"metrics refer to each other in a circle: {circle:.200}"
            raise ExpressionError(
                reason if chosen.name in trail else TOO_DEEP,
                position=node.position,
                text=formula.expression,
            )
        if not chosen.pmu:  # it may name device metrics in its turn
            chosen = chosen.on_device_of(formula)
        slot = self._metric(chosen)
        if formula is self.formula and (formula.typed or chosen.scale == 1) and chosen.unit:
            self.units[node.text] = chosen.unit
        if formula.typed and chosen.scale != 1:
            return self._step("*", slot, self._slot(float(chosen.scale)))
        return slot

    def _choose(self, definitions: Sequence[Formula], name: str) -> Formula | Missing:
        """The definition for the device that this program is for."""
        own = self.formula if self._addend is None else self.addends[self._addend]
        if not definitions[0].pmu:
            return definitions[0]
        if not own.pmu:
            self.candidates = self.candidates or list(definitions)
            return definitions[0]
        fitting = [d for d in definitions if d.pmu == own.pmu] or [
            d for d in definitions if same_device(d, own)
        ]
        # The only one there is serves every device, but no other kind of core.
        if (
            not fitting
            and len(definitions) == 1
            and not definitions[0].scope == own.scope == "each"
        ):
            fitting = [d for d in definitions if same_device(d, own) is None]
        return fitting[0] if len(fitting) == 1 else Missing(f"{own.pmu} has no {name}")

    def _input(self, wanted: Input, node: Node, formula: Formula) -> int:
        wanted = wanted._replace(addend=self._addend)
        if wanted not in self.inputs:
            self.inputs[wanted] = self._slot(None)
            self.written_at[wanted] = formula.expression, node.position
            if any(outer.hides_events for outer in self._path):
                self.hidden_inputs.add(wanted)
        self._used.append(self.inputs[wanted])
        return self.inputs[wanted]


def compile_for_each_device(formula: Formula, names: Names) -> list[Program]:
    """One program or, if the formula refers to a metric that devices have, one for each."""
    program = Program(formula, names)
    return [Program(formula.on_device_of(device), names) for device in program.candidates] or [
        program
    ]


def _mistake(reason: str, node: Node, formula: Formula) -> ExpressionError:
    return ExpressionError(reason, position=node.position, text=formula.expression)
