"""The installed plugins and their PMUs, loaded and discovered only when asked for."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable

from pmuctl._api.errors import PluginError
from pmuctl._api.host import Host
from pmuctl._api.pmu import Pmu
from pmuctl._plugins import ranges
from pmuctl._plugins.entries import Entry
from pmuctl._plugins.plugin import Plugin
from pmuctl._plugins.workers import Lane, Workers

# A plugin may fail in new words at every tick.
_MOST_PROBLEMS = 100


def _listed(variable: str) -> set[str]:
    return set(os.environ.get(variable, "").replace(",", " ").split())


def disabled_by(name: str) -> str | None:
    """The environment variable that switches a plugin off, if one does."""
    if name in _listed("PMUCTL_DISABLE_PLUGINS"):
        return "PMUCTL_DISABLE_PLUGINS"
    if (chosen := _listed("PMUCTL_PLUGINS")) and name not in chosen:
        return "PMUCTL_PLUGINS"
    return None


class Registry:
    """`given` entries were asked for by the caller, and replace `installed` ones of their name."""

    def __init__(self, host: Host, installed: Iterable[Entry], given: Iterable[Entry]) -> None:
        self.host = host
        self.workers = Workers()
        self.plugins: dict[str, Plugin] = {}
        #: The plugins that are not used, each with its state and the cause.
        self.unused: list[tuple[Plugin, str, str]] = []
        #: The faults of plugins that were needed, by their text, for the caller to report.
        self.problems: dict[str, PluginError] = {}
        self.conflicts: dict[str, PluginError] = {}
        self._pmus: dict[str, list[Pmu]] = {}
        self._returned: list[tuple[Pmu, Lane]] = []
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._discovering = threading.Lock()
        self._closed = False

        for entry in installed:
            if variable := disabled_by(entry.name):
                self.unused.append((Plugin(entry), "disabled", f"switched off by {variable}"))
            else:
                self._add(Plugin(entry))
        self.plugins.update({entry.name: Plugin(entry) for entry in given})
        self.plugins = dict(sorted(self.plugins.items()))

    def _add(self, plugin: Plugin) -> None:
        rival = self.plugins.setdefault(plugin.name, plugin)
        if rival is plugin:
            return

        def rank(candidate: Plugin) -> tuple[bool, str]:
            distribution = candidate.entry.distribution.lower().replace("_", "-")
            return distribution != f"pmuctl-{plugin.name}".replace("_", "-"), distribution

        used, hidden = sorted((rival, plugin), key=rank)
        self.plugins[plugin.name] = used
        cause = f"{hidden} has the name of {used}, which is used in its place; uninstall one"
        self.unused.append((hidden, "duplicate", cause))

    def named(self, name: str) -> Plugin:
        if name in self.plugins:
            return self.plugins[name]
        for plugin, _, cause in self.unused:
            if plugin.name == name:
                raise PluginError(f"{plugin} is {cause}")
        raise PluginError(f"no plugin named '{name}' is installed", self.describe_installed())

    def use_only(self, names: Iterable[str]) -> None:
        """Forgets the other plugins. Call it before any is loaded."""
        for name in self.plugins.keys() - {self.named(name).name for name in names}:
            del self.plugins[name]

    def describe_installed(self) -> str:
        off = sorted(plugin.name for plugin, state, _ in self.unused if state == "disabled")
        return f"plugins in use: {', '.join(self.plugins) or 'none'}" + (
            f" (switched off: {', '.join(off)})" if off else ""
        )

    def pmus(self, plugin: Plugin) -> list[Pmu]:
        """The plugin's PMUs; none if it fails, which `plugin.error` then explains."""
        if plugin.name not in self._pmus:
            self._pmus[plugin.name] = []
            plugin.load()
            self._note_clashes(plugin)
            if plugin.error is None:
                try:
                    self._pmus[plugin.name] = plugin.discover(self.host)
                except PluginError as error:
                    plugin.error = error
        return self._pmus[plugin.name]

    def _note_clashes(self, plugin: Plugin) -> None:
        for hidden, state, cause in self.unused:
            if state == "duplicate" and hidden.name == plugin.name:
                self.report(PluginError(cause))
        for other in self.plugins.values():
            if other is plugin or plugin.types is None or other.types is None:
                continue
            if ranges.overlap(plugin.types, other.types):
                error = PluginError(
                    f"the type ranges of {other} and {plugin} overlap "
                    f"({ranges.describe(other.types)}, {ranges.describe(plugin.types)})",
                    "change the TYPE_RANGE of one, or list it in PMUCTL_DISABLE_PLUGINS",
                )
                self.conflicts[plugin.name] = self.conflicts[other.name] = error
                self.report(error)

    def report(self, problem: PluginError) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.setdefault(str(problem), problem)

    def lane(self, pmu: Pmu) -> Lane:
        return self._lanes.setdefault((pmu.plugin, pmu.name), Lane(pmu.plugin))

    def find_again(self, lost: Pmu, lane: Lane) -> Pmu | None:
        """The PMU that now has a lost one's identity. `lane` will make its calls."""
        plugin = self.plugins[lost.plugin]
        with self._discovering:
            pmus = plugin.discover(self.host)
        same = [pmu for pmu in pmus if pmu.identity == lost.identity and pmu.absent is None]
        # Of two with one identity, neither is known to be the one that was lost.
        found = same[0] if len(same) == 1 and not self._closed else None
        for pmu in pmus:
            if pmu is not found:
                self.release(pmu)
        if found is not None:
            self._returned.append((found, lane))
        return found

    def forget(self, pmu: Pmu) -> None:
        """Releases a PMU from `find_again` that is no longer of use."""
        for item in self._returned:
            if item[0] is pmu:
                self._returned.remove(item)
                self.release(pmu)
                return

    def release(self, pmu: Pmu) -> None:
        if error := self.plugins[pmu.plugin].exit(pmu):
            self.report(error)

    def after_fork(self) -> None:
        self.workers.reset()
        self._discovering = threading.Lock()
        for lane in self._lanes.values():
            lane.busy = False

    def hung(self) -> list[str]:
        """The names of the PMUs with a call in flight."""
        return [name for (_, name), lane in self._lanes.items() if lane.busy]

    def close(self, patience: float = 0) -> None:
        if not self._closed:
            self._closed = True
            found = [(pmu, self.lane(pmu)) for pmus in self._pmus.values() for pmu in pmus]
            for pmu, lane in found:
                self.workers.when_free(lane, functools.partial(self.release, pmu))
            for pmu, lane in list(self._returned):
                self.workers.when_free(lane, functools.partial(self.forget, pmu))
        self.workers.close(patience)
