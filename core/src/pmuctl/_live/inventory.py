"""A catalog that can look again at which devices there are."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Iterable

from pmuctl._api.errors import PluginError
from pmuctl._api.events import Event, Metric
from pmuctl._api.pmu import Pmu
from pmuctl._formats.text import printable
from pmuctl._plugins.plugin import Plugin
from pmuctl._plugins.workers import Lane
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.search import Search

#: A plugin's name and a printable identity, which no two present PMUs share.
Key = tuple[str, str]


def same_place(one: Pmu, other: Pmu) -> bool:
    """Whether handles on one PMU serve for another of its identity. A name can change with no
    more than a neighbour's arrival."""
    if one.sysfs_path is None:
        return one.name == other.name
    return one.sysfs_path == other.sysfs_path


def _unchanged(old: Pmu, new: Pmu) -> bool:
    facts = ("name", "aliases", "labels", "sysfs_path", "absent")
    return all(getattr(old, fact) == getattr(new, fact) for fact in facts)


def _by_key(pmus: list[Pmu]) -> dict[Key, Pmu]:
    identities = [printable(pmu.identity) for pmu in pmus]
    uses = Counter(identities)
    keyed: dict[Key, Pmu] = {}
    for pmu, identity in zip(pmus, identities, strict=True):
        if uses[identity] > 1:
            identity += f" {printable(pmu.name)}"
            while identity in uses or (pmu.plugin, identity) in keyed:
                identity += "'"
        keyed[pmu.plugin, identity] = pmu
    return keyed


class Inventory(Catalog):
    """Takes over `catalog`'s plugins and PMUs; closing either closes both.

    A device that has not changed keeps its `Pmu`, and is asked only once what it supports.
    """

    def __init__(self, catalog: Catalog, *, drives_chosen: bool = False) -> None:
        vars(self).update(vars(catalog))
        self._drives_chosen = drives_chosen
        self._keys: dict[Pmu, Key] = {}
        self._offers: dict[Pmu, list[Event | Metric]] = {}
        #: By identity: a device's calls never overlap, whatever it is called meanwhile.
        self._lanes: dict[Key, Lane] = {}
        self._retired: list[Pmu] = []
        self._chosen: set[Key] = set()
        self._chosen_serials: set[str | None] = set()

    def key(self, pmu: Pmu) -> Key:
        if pmu not in self._keys:
            self._enrol(self._registry._pmus.get(pmu.plugin, []))
        return self._keys.get(pmu) or (pmu.plugin, printable(pmu.identity))

    def _enrol(self, pmus: list[Pmu]) -> None:
        for key, pmu in _by_key(pmus).items():
            self._keys[pmu] = key
            self._lanes.setdefault(key, self._registry.lane(pmu))

    def present(self) -> dict[Key, Pmu]:
        """The PMUs of the plugins that have been needed so far."""
        found = (pmu for pmus in self._registry._pmus.values() for pmu in pmus)
        return {self.key(pmu): pmu for pmu in found}

    def is_busy(self, key: Key) -> bool:
        return key in self._lanes and self._lanes[key].busy

    def offers(self, pmus: Iterable[Pmu], *, probe: bool = True) -> dict[Pmu, list[Event | Metric]]:
        if not probe:
            return super().offers(pmus, probe=False)
        pmus = list(pmus)
        self._offers.update(super().offers(pmu for pmu in pmus if pmu not in self._offers))
        return {pmu: self._offers[pmu] for pmu in pmus}

    def survey(self, renew: Collection[Key] = ()) -> bool:
        """Discovers again, and says whether anything changed. Those in `renew` count as new."""
        registry = self._registry
        before = self.present()
        changed = False
        for name, pmus in list(registry._pmus.items()):
            plugin = registry.plugins[name]
            if plugin.types is not None and not (pmus and all(p.scope.per_cpu for p in pmus)):
                changed |= self._survey(plugin, before, renew)
        if changed:
            if self._drives_chosen:
                self._choose_drives(before)
            self._search = Search(registry, self._lookup, self._wanted)
        return changed

    def _survey(self, plugin: Plugin, before: dict[Key, Pmu], renew: Collection[Key]) -> bool:
        registry = self._registry
        try:
            with registry._discovering:
                found = _by_key(plugin.discover(self.host))
        except PluginError as fault:  # as when a device leaves while it is looked at
            registry.report(fault)
            return False
        for key, pmu in found.items():
            if key in before and key not in renew and _unchanged(before[key], pmu):
                registry.release(pmu)
                found[key] = before[key]
        old, new = set(registry._pmus[plugin.name]), set(found.values())
        if old == new:
            return False
        plugin.error = None
        self._retired += old - new
        registry._pmus[plugin.name] = list(found.values())
        for pmu in old - new:
            registry._lanes.pop((plugin.name, pmu.name), None)
        for key, pmu in found.items():
            self._keys[pmu] = key
            lane = self._lanes.setdefault(key, Lane(plugin.name))
            registry._lanes[plugin.name, pmu.name] = lane
        return True

    def _choose_drives(self, before: dict[Key, Pmu]) -> None:
        """Keeps to the drives that `--device` meant at the start: its names may move to others."""
        from pmuctl._resolve.drives import DriveChoice

        if not self._chosen:
            self._chosen = {key for key, pmu in before.items() if self._wanted(pmu)}
            self._chosen_serials = {before[key].labels.get("serial") for key in self._chosen}
            self._chosen_serials.discard(None)
        is_of_no_drive = DriveChoice(self.host, ())
        wanted = {
            pmu
            for key, pmu in self.present().items()
            if key in self._chosen
            or pmu.labels.get("serial") in self._chosen_serials
            or is_of_no_drive(pmu)
        }
        known = set(self.present().values())
        self._wanted = lambda pmu: pmu in wanted if pmu in known else is_of_no_drive(pmu)

    def release_retired(self, in_use: Collection[Pmu] = ()) -> None:
        """Lets go of the PMUs that a survey replaced, each after its call in flight."""
        registry = self._registry
        retired, self._retired = self._retired, [pmu for pmu in self._retired if pmu in in_use]
        for pmu in retired:
            if pmu not in in_use:
                lane = self._lanes[self._keys.pop(pmu)]
                self._offers.pop(pmu, None)
                self._lookup.forget(pmu)
                registry.workers.when_free(lane, functools.partial(registry.release, pmu))
        known = set(self._keys.values())
        self._lanes = {key: lane for key, lane in self._lanes.items() if key in known or lane.busy}
