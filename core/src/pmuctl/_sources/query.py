"""What a measurement is to show: its events, metrics and assertions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.target import Target
from pmuctl._measure.rows import Layout, Row
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.table import Table

# The expression machinery is imported only when there is an expression.
if TYPE_CHECKING:
    from pmuctl._metrics.formula import Formula
    from pmuctl._metrics.host_names import HostMetricNames
    from pmuctl._metrics.program import Program


class Query:
    """Resolves metrics and assertions, and adds the events they need to those asked for.

    `adjust` is applied to each added event, for options that hold for all.
    """

    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        events: Iterable[ResolvedEvent],
        metrics: Sequence[str] = (),
        rules: Sequence[str] = (),
        *,
        defined: Iterable[Formula] = (),
        merge: bool = True,
        adjust: Callable[[ResolvedEvent], ResolvedEvent] = lambda event: event,
    ) -> None:
        self.catalog = catalog
        self.target = target
        self.events = list(events)
        self.metrics: list[Program] = []
        self.rules: list[Program] = []
        self.names: HostMetricNames | None = None
        self._keys: dict[int, list[str]] = {}
        self._hidden: set[int] = set()
        if metrics or rules:
            from pmuctl._metrics.host_names import HostMetricNames, RequiredEvents
            from pmuctl._metrics.names import select_metrics, select_rules

            self.names = HostMetricNames(catalog, target, defined, merge=merge, adjust=adjust)
            self.metrics = select_metrics(self.names, metrics)
            self.rules = select_rules(self.names, rules)
            required = RequiredEvents(self.names, self.events)
            for program in (*self.metrics, *self.rules):
                required.add(program)
            self._keys, self._hidden = required.keys, required.hidden

    def rows(self, layout: Layout) -> list[Row]:
        """Those of a meter that was opened with `events`, under the names that expressions use."""
        rows = list(layout.rows)
        for index, keys in self._keys.items():
            for number in layout.event_rows[index]:
                row = rows[number]
                rows[number] = row._replace(keys=(*row.keys, *keys), hidden=index in self._hidden)
        return rows

    def table(self, layout: Layout) -> Table:
        drives = self.catalog._named_drives({event.pmu for event in self.events})
        return Table(self.rows(layout), self.metrics, self.rules, drives)
