"""Asks single PMUs what a name or a list of terms means, with the hooks' defaults."""

from __future__ import annotations

from fnmatch import fnmatchcase

import attrs

from pmuctl._api.errors import EventError
from pmuctl._api.events import Event, Metric, Term
from pmuctl._api.pmu import Pmu
from pmuctl._plugins.entries import is_glob
from pmuctl._plugins.registry import Registry


class Lookup:
    def __init__(self, registry: Registry) -> None:
        self._plugins = registry.plugins
        self._listed: dict[Pmu, list[Event | Metric]] = {}
        self._metrics: dict[Pmu, list[Metric]] = {}
        self._spellings: dict[Pmu, dict[str, list[Event]]] = {}

    def listed(self, pmu: Pmu) -> list[Event | Metric]:
        """Everything that the PMU could have, without asking its device."""
        if pmu not in self._listed:
            self._listed[pmu] = self._plugins[pmu.plugin].list_events(pmu, probe=False)
        return self._listed[pmu]

    def metrics(self, pmu: Pmu) -> list[Metric]:
        if pmu not in self._metrics:
            plugin = self._plugins[pmu.plugin]
            if pmu in self._listed or not plugin.has_hook("list_events", "metrics_only"):
                listed = self.listed(pmu)
            else:
                listed = plugin.list_events(pmu, probe=False, metrics_only=True)
            self._metrics[pmu] = [item for item in listed if isinstance(item, Metric)]
        return self._metrics[pmu]

    def unlisted_metrics(self, pmu: Pmu, name: str) -> list[Metric]:
        plugin = self._plugins[pmu.plugin]
        if not plugin.has_hook("list_events", "named"):
            return []
        listed = plugin.list_events(pmu, probe=False, metrics_only=True, named=name.lower())
        return [item for item in listed if isinstance(item, Metric)]

    def forget(self, pmu: Pmu) -> None:
        self._listed.pop(pmu, None)
        self._metrics.pop(pmu, None)
        self._spellings.pop(pmu, None)

    def events(self, pmu: Pmu) -> list[Event]:
        return [item for item in self.listed(pmu) if isinstance(item, Event)]

    def find(self, pmu: Pmu, name: str, *, last_resort: bool = False) -> list[Event]:
        plugin = self._plugins[pmu.plugin]
        if last_resort and not plugin.has_hook("check_alias", "last_resort"):
            return []
        found = plugin.check_alias(pmu, name, last_resort=last_resort)
        if found is None:
            return self._match_listed(pmu, name.lower())
        return [self._with_config(pmu, event) for event in found]

    def _with_config(self, pmu: Pmu, event: Event) -> Event:
        if event.config is not None:
            return event
        listed = self._match_listed(pmu, event.name.lower())
        return attrs.evolve(event, config=listed[0].config if listed else 0)

    def _match_listed(self, pmu: Pmu, name: str) -> list[Event]:
        if is_glob(name):
            return [
                event
                for event in self.events(pmu)
                if any(fnmatchcase(known.lower(), name) for known in (event.name, *event.aliases))
            ]
        if pmu not in self._spellings:
            spellings: dict[str, list[Event]] = {}
            for event in self.events(pmu):
                for spelling in {known.lower() for known in (event.name, *event.aliases)}:
                    spellings.setdefault(spelling, []).append(event)
            self._spellings[pmu] = spellings
        return self._spellings[pmu].get(name, [])

    def configure(self, pmu: Pmu, event: Event | None, terms: tuple[Term, ...]) -> Event:
        built = self._plugins[pmu.plugin].config_terms(pmu, event, terms)
        if built is not None:
            return self._with_config(pmu, built)
        for term in terms:
            if term.name not in ("config", "event") or not isinstance(term.value, int):
                what = "event or term" if term.bare else "term"
                raise EventError(
                    f"{pmu.name} has no {what} '{term.name}'",
                    None if term.bare else "it takes event=, config=, name= and every=",
                    position=term.position,
                )
            event = next((e for e in self.events(pmu) if e.config == term.value), None)
            if event is None:
                raise EventError(
                    f"{pmu.name} has no event with config {term.value:#x}",
                    f"'pmuctl list --details --unit {pmu.name}' shows the encodings",
                    position=term.position,
                )
        if event is None:
            raise EventError(f"no event of {pmu.name} is named", f"write {pmu.name}/EVENT/")
        return event
