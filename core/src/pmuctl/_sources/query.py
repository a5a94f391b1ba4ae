"""What a measurement is to show: its events, metrics and assertions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from pmuctl._api.errors import ExpressionError, PmuctlError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._api.target import Target
from pmuctl._measure.layout import Layout
from pmuctl._measure.rows import Row
from pmuctl._parse.events import EventSpec
from pmuctl._plugins.entries import is_glob
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.table import Table

# The expression machinery is imported only when there is an expression.
if TYPE_CHECKING:
    from pmuctl._metrics.formula import Formula
    from pmuctl._metrics.host_names import HostMetricNames
    from pmuctl._metrics.program import Program
    from pmuctl._metrics.required import RequiredEvents


def refuse_over_time(program: Program) -> None:
    """For where there are no intervals to go through."""
    for function, _ in program.over_time.values():
        raise ExpressionError(f"{function} needs the intervals of a run", "use 'pmuctl stat -I'")


class Query:
    """Resolves metrics and assertions, and adds the events they need to those asked for.

    `adjust` is applied to each added event, for options that hold for all. `globs` are the events
    that were asked for by a glob, which may come to match more. `bundled` asks PMUs to count each
    expression's events at the same times.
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
        globs: Iterable[EventSpec] = (),
        over_time: bool = False,
        bundled: bool = True,
    ) -> None:
        self.catalog = catalog
        self.target = target
        self.events = list(events)
        self._asked = len(self.events)
        self.metrics: list[Program] = []
        self.rules: list[Program] = []
        self.names: HostMetricNames | None = None
        self._keys: dict[int, list[str]] = {}
        self._hidden: set[int] = set()
        self._copies: set[int] = set()
        self._table: Table | None = None
        if metrics or rules:
            from pmuctl._metrics.bundles import Bundler
            from pmuctl._metrics.host_names import HostMetricNames
            from pmuctl._metrics.names import select_metrics, select_rules
            from pmuctl._metrics.required import RequiredEvents

            self.names = HostMetricNames(catalog, target, defined, merge=merge, adjust=adjust)
            self.names.given = list(self.events)
            self.metrics = select_metrics(self.names, metrics)
            self.rules = select_rules(self.names, rules)
            required = RequiredEvents(self.names, self.events)
            read = []
            for program in (*self.metrics, *self.rules):
                if not over_time:
                    refuse_over_time(program)
                read.append(required.add(program))
            self._add_uncounted(self.names, required)
            bundler = Bundler(self.events, required.keys)
            for rows in read if bundled else ():
                bundler.add(rows)
            self._keys, self._copies = required.keys, bundler.copies
            self._hidden = required.hidden | bundler.copies
        #: For each PMU that may learn of new names: the globs and names that may match them.
        self.growing: dict[Pmu, list[str]] = {e.pmu: [] for e in self.events if e.pmu.news}
        for spec in globs:
            for pmu in catalog._growing(spec.name) if is_glob(spec.name) else ():
                self.growing.setdefault(pmu, []).append(str(spec))
        for event in (event for event in self.events if event.pmu.news):
            # A name that one of a plugin's PMUs has may come to the others too.
            for pmu in catalog.pmus(event.pmu.plugin):
                if pmu.news and (pmu is not event.pmu or is_glob(event.text)):
                    texts = self.growing.setdefault(pmu, [])
                    texts += [event.text] * (event.text not in texts)

    def _add_uncounted(self, names: HostMetricNames, required: RequiredEvents) -> None:
        """The events that the overview cannot count get rows too, and are not opened.

        Without those, a later gate or sum would take the other devices for all that there are.
        """
        from pmuctl._metrics.program import compile_for_each_device

        for formula in (program.formula for program in self.metrics):
            if formula.overview and formula.missing:
                known = len(self.events)
                with contextlib.suppress(PmuctlError):  # a device need not list what it lacks
                    for program in compile_for_each_device(formula._replace(missing=None), names):
                        required.add(program)
                for index, event in enumerate(self.events[known:], known):
                    if event.pmu.name == formula.pmu and not event.missing:
                        self.events[index] = attrs.evolve(event, missing=formula.missing)

    def add_hidden(self, events: Iterable[ResolvedEvent]) -> None:
        """Also counts those of these that it does not count yet, for no expression."""
        known = {(event.pmu, event.name) for event in self.events}
        for event in [event for event in events if (event.pmu, event.name) not in known]:
            self._keys[len(self.events)] = []
            self._hidden.add(len(self.events))
            self.events.append(event)

    @property
    def pmus(self) -> list[Pmu]:
        return list(dict.fromkeys([*(event.pmu for event in self.events), *self.growing]))

    def grow(self, pmus: Collection[Pmu]) -> dict[int, ResolvedEvent]:
        """Adopts the events that these PMUs now have, and returns them by index."""
        joining, known = {}, {}
        for index, event in enumerate(self.events):
            if event.pmu in pmus:
                known[event.pmu, event.name, event.origin[1]] = index
                if event.missing and event.missing.pending:
                    found = self.catalog._move(event, event.pmu)
                    if not (found.missing and found.missing.pending):
                        joining[index] = self.events[index] = found
        for pmu in (pmu for pmu in self.growing if pmu in pmus):
            for text in self.growing[pmu]:
                for event in self._matches(pmu, text):
                    index = known.setdefault((pmu, event.name, event.origin[1]), len(self.events))
                    if index == len(self.events):
                        joining[index] = event
                        self.events.append(event)
                    if index in joining and any(text in keys for keys in self._keys.values()):
                        self._keys.setdefault(index, []).append(text)
        return joining

    def unmatched(self, globs: Iterable[str]) -> list[str]:
        """Those of these globs that were waited for in vain."""
        return [
            glob
            for glob in dict.fromkeys(globs)
            if (pmus := [pmu for pmu, own in self.growing.items() if glob in own])
            and not any(self._matches(pmu, glob) for pmu in pmus)
            and not any(event.text == glob for event in self.events)
        ]

    def _matches(self, pmu: Pmu, glob: str) -> list[ResolvedEvent]:
        try:
            events = self.catalog._resolve_in([pmu.plugin], glob)
        except PmuctlError:
            return []
        return [event for event in events if event.pmu is pmu and not event.missing]

    def rows(self, layout: Layout) -> list[Row]:
        """Those of a meter that was opened with `events`, under the names that expressions use."""
        rows = list(layout.rows)
        for index, keys in self._keys.items():
            for number in layout.event_rows[index]:
                row = rows[number]._replace(asked=index < self._asked)
                if index in self._copies:  # which only its bundle's keys mean
                    row = row._replace(keys=(), aliases=())
                rows[number] = row._replace(keys=(*row.keys, *keys), hidden=index in self._hidden)
        return rows

    def table(self, layout: Layout) -> Table:
        """The last one again if it fits, since binding metrics takes as long as a short run."""
        drives = self.catalog._named_drives({event.pmu for event in self.events})
        rows, last = self.rows(layout), self._table
        if last is None or last.events != rows or last.drives != (drives or {}):
            last = self._table = Table(rows, self.metrics, self.rules, drives)
        return last
