"""What a measurement is to show: its events, metrics and assertions, and then their rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Tick
from pmuctl._resolve.catalog import Catalog

# The expression machinery is imported only when there is an expression.
if TYPE_CHECKING:
    from pmuctl._metrics.bind import Figure, Outcome
    from pmuctl._metrics.formula import Formula
    from pmuctl._metrics.host_names import LiveBook
    from pmuctl._metrics.program import Program


class Sheet:
    """Rows of events, with the figures and rules bound to them."""

    def __init__(
        self,
        rows: Sequence[Row],
        metrics: Sequence[Program] = (),
        rules: Sequence[Program] = (),
        hopeless: Collection[int] = (),
    ) -> None:
        self.rows = rows
        self.figures: list[Figure] = []
        self.rules: list[Figure] = []
        if metrics or rules:
            from pmuctl._metrics.bind import bind_figures, place_beside_events

            self.figures = [
                figure
                for figure in bind_figures(metrics, rows)
                if not (figure.formula.overview and any(n in hopeless for n in figure.input_rows))
            ]
            place_beside_events(self.figures, rows)
            self.rules = bind_figures(rules, rows)

    def outcomes(self, tick: Tick) -> list[Outcome]:
        return [figure.compute(tick) for figure in self.figures] if self.figures else []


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
        self.events = list(events)
        self.metrics: list[Program] = []
        self.rules: list[Program] = []
        self.book: LiveBook | None = None
        self._keys: dict[int, list[str]] = {}
        self._hidden: set[int] = set()
        if metrics or rules:
            from pmuctl._metrics.host_names import LiveBook, Needs
            from pmuctl._metrics.names import select_metrics, select_rules

            self.book = LiveBook(catalog, target, defined, merge=merge, adjust=adjust)
            self.metrics = select_metrics(self.book, metrics)
            self.rules = select_rules(self.book, rules)
            needs = Needs(self.book, self.events)
            for program in (*self.metrics, *self.rules):
                needs.add(program)
            self._keys, self._hidden = needs.keys, needs.hidden

    def sheet(self, meter: Meter) -> Sheet:
        """The sheet for a meter that was opened with `events`."""
        rows = list(meter.rows)
        for place, keys in self._keys.items():
            for number in meter.event_rows[place]:
                row = rows[number]
                rows[number] = row._replace(keys=(*row.keys, *keys), hidden=place in self._hidden)
        return Sheet(rows, self.metrics, self.rules, meter.hopeless)
