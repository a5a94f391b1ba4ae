"""The names in expressions, looked up on a live host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pmuctl._api.errors import EventError, ExpressionError
from pmuctl._api.events import Metric, ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._measure.rows import Row, is_redundant
from pmuctl._measure.scaling import scaler
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.names import MetricNames
from pmuctl._metrics.operations import Value
from pmuctl._metrics.program import compile_for_each_device
from pmuctl._metrics.required import RequiredEvents, by_row
from pmuctl._perf import TARGET_CPU
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.events import given_name


class HostMetricNames(MetricNames):
    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        defined: Iterable[Formula] = (),
        *,
        merge: bool = True,
        adjust: Callable[[ResolvedEvent], ResolvedEvent] = lambda event: event,
    ) -> None:
        super().__init__(defined)
        self._catalog = catalog
        self._target = target
        self._merge = merge
        self._adjust = adjust
        #: The events that were asked for, which may have names of their own.
        self.given: Sequence[ResolvedEvent] = ()
        self._pmus: dict[str, Pmu] = {}
        self._probed: dict[Pmu, list[Metric]] = {}
        self._no_metrics: set[str] = set()
        #: The names of those that were looked up one by one, and so make no whole group.
        self._unlisted_names: set[str] = set()
        #: By a metric's name and PMU: the plugin that listed it, its expression, and its table.
        self._authors: dict[tuple[str, str], tuple[str, str, str]] = {}
        self._resolved: dict[tuple[str, str], list[ResolvedEvent]] = {}

    def metrics(self, name: str) -> Sequence[Formula]:
        folded = name.lower()
        if folded not in self.defined and folded not in self._no_metrics:
            self.define(self._listed(name, _is_named(name)))
            self._no_metrics.add(folded)
            if folded not in self.defined and self._may_be_unlisted(name):
                self.define(self._unlisted(name, _is_named(name)))
                self._unlisted_names.add(folded)
        return super().metrics(name)

    def group(self, name: str) -> list[Formula]:
        known = self._known_group(name)
        listed = self._listed(name, _is_in(name))
        names = {formula.name for formula in known}
        if not (listed or known):
            return self._unlisted_group(name)
        return [formula for formula in listed if formula.name not in names] + known

    def _known_group(self, name: str) -> list[Formula]:
        return [f for f in super().group(name) if f.name.lower() not in self._unlisted_names]

    def _may_be_unlisted(self, name: str) -> bool:
        if "/" in name or ":" in name or any(given_name(event) == name for event in self.given):
            return False
        if self._known_group(name) or self._offered(name, _is_in(name)):
            return False
        return not self._catalog._is_plain_event(name)

    def _unlisted(self, name: str, wanted: Callable[[Metric], bool]) -> list[Formula]:
        found = self._catalog._unlisted_metrics(name)
        return [self._adopt(metric, pmu) for pmu, metric in found if wanted(metric)]

    def _unlisted_group(self, name: str) -> list[Formula]:
        """Each member means what its name does, which a typed or a listed metric may have."""
        return [
            meant
            for member in self._unlisted(name, _is_in(name))
            for meant in self.metrics(member.name) or [member]
            if meant.pmu in ("", member.pmu) or not member.pmu
        ]

    def _adopt(self, metric: Metric, pmu: Pmu) -> Formula:
        formula = Formula.of(metric, pmu)
        self._pmus[pmu.name] = pmu
        if not (formula.expression or formula.missing):
            formula = self._total(formula)
        self._authors[metric.name, formula.pmu] = pmu.plugin, formula.expression, metric.defined_by
        return formula

    def vetted(self, formula: Formula) -> Formula:
        author, expression, table = self._authors.get((formula.name, formula.pmu), ("", None, ""))
        if formula.typed or formula.expression != expression:
            return formula
        try:
            for program in compile_for_each_device(formula, self):
                RequiredEvents(self, []).add(program)
        except ExpressionError as error:
            if table:
                why = Missing(f"it cannot be computed here: {error.reason}", unsupported=True)
            else:
                why = self._catalog._blame(author, f"in the metric {formula.name}", str(error))
            return formula._replace(expression="0", missing=why)
        return formula

    def defined_by(self, formula: Formula) -> str:
        return self._authors.get((formula.name, formula.pmu), ("", "", ""))[2]

    def is_of_device(self, formula: Formula) -> bool:
        pmu = self._pmus.get(formula.pmu)
        # A PMU that has its plugin's name stands for the whole machine.
        is_one = pmu and not pmu.absent and (pmu.labels or pmu.name != pmu.plugin)
        return formula.scope == "device" and bool(is_one)

    def known_names(self) -> set[str]:
        metrics = [metric for pmu in self._catalog.pmus() for metric in self._catalog._metrics(pmu)]
        metrics += [metric for _, metric in self._catalog._unlisted_metrics("*")]
        return super().known_names() | {n for m in metrics for n in (m.name, *m.groups)}

    def _listed(self, name: str, wanted: Callable[[Metric], bool]) -> list[Formula]:
        """The wanted metrics as each device defines them once it has said what it supports."""
        offered = self._offered(name, wanted)
        present = {metric.name for pmu, metric in offered if not pmu.absent}
        # The stand-in for one maker's cards is left out beside another's card.
        return [self._adopt(m, pmu) for pmu, m in offered if not (pmu.absent and m.name in present)]

    def _offered(self, name: str, wanted: Callable[[Metric], bool]) -> list[tuple[Pmu, Metric]]:
        catalog = self._catalog
        pmus = [p for p in catalog._pmus_knowing(name) if any(map(wanted, catalog._metrics(p)))]
        devices = [pmu for pmu in pmus if not pmu.scope.per_cpu and pmu not in self._probed]
        for pmu, items in catalog.offers(devices).items():
            self._probed[pmu] = [item for item in items if isinstance(item, Metric)]
        self._pmus.update({pmu.name: pmu for pmu in pmus})
        return [
            (pmu, metric)
            for pmu in pmus
            for metric in filter(wanted, self._probed.get(pmu, catalog._metrics(pmu)))
        ]

    def _total(self, total: Formula) -> Formula:
        from pmuctl._metrics.totals import total_of

        offered = self._offered(total.name, lambda part: part.adds_to == total.name)
        # A plugin that has failed would otherwise leave its parts out in silence.
        if fault := self._catalog._fault_among_knowing(total.name):
            return total._replace(expression="0", missing=fault)
        total, shares = total_of(
            total,
            [Formula.of(metric, pmu) for pmu, metric in offered if not pmu.absent],
            [Formula.of(metric, pmu) for pmu, metric in offered if pmu.absent],
        )
        self.define([total, *shares])
        return total

    def events(self, name: str, pmu: str) -> list[ResolvedEvent]:
        if (name, pmu) not in self._resolved:
            first = self._pmus.get(pmu)
            events = self._catalog._resolve_from(first, name, merge=self._merge)
            self._resolved[name, pmu] = list(map(self._adjust, events))
        return self._resolved[name, pmu]

    def rows(self, name: str) -> list[Row]:
        try:
            events = [e for e in self.given if given_name(e) == name] or self.events(name, "")
        except EventError:
            return []  # `RequiredEvents` raises it, with its place
        return [
            Row("", e.name, e.pmu.name, e.pmu.plugin, dict(e.pmu.labels))._replace(
                scope=e.pmu.scope.value, device=e.pmu.device, redundant=is_redundant(e)
            )
            for _, (e, *_) in by_row(events)
        ]

    def find_constant(self, kind: str, name: str, pmu: str) -> Value:
        if kind == "strcmp_cpuid_str":
            cpus = self._pmus[pmu].cpus if pmu in self._pmus else None
            return float(bool(self._catalog.host.cpu_matches([name], cpus[0] if cpus else 0)))
        if (kind, name) == ("constant", TARGET_CPU):
            return float(bool(self._target.cpus))
        try:
            events = self.events(name, pmu)
        except EventError as error:
            if kind == "has_event":
                return 0.0
            raise ExpressionError(f"unknown constant '#{name}'", error.remedy) from None
        if kind == "has_event":
            return float(any(map(self._is_supported, events)))
        if len(events) != 1 or events[0].kind != "gauge":
            raise ExpressionError(f"'{name}' is not a constant", "leave the '#' out")
        return self._read_once(events[0])

    def _is_supported(self, event: ResolvedEvent) -> bool:
        if event.missing is not None or event.pmu.scope.per_cpu:
            return event.missing is None
        offered = self._catalog.offers([event.pmu])[event.pmu]
        why = next((item.missing for item in offered if item.name == event.name), None)
        return why is None or not why.unsupported

    def _read_once(self, event: ResolvedEvent) -> Value:
        meter = Meter(self._catalog, [event], self._target)
        try:
            meter.start()
            raw = meter.last_tick().raws[0]
        finally:
            meter.close()
        assert raw is not None
        return raw if isinstance(raw, Missing) else float(scaler(event.scale, event.offset)(raw))


def _is_named(name: str) -> Callable[[Metric], bool]:
    return lambda metric: metric.name.lower() == name.lower()


def _is_in(group: str) -> Callable[[Metric], bool]:
    return lambda metric: group.lower() in map(str.lower, metric.groups)
