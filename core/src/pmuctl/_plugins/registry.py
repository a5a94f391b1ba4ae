"""The installed plugins and their PMUs, loaded and discovered only when asked for."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from pmuctl._api.errors import PluginError, UsageError
from pmuctl._api.host import Host
from pmuctl._api.pmu import Pmu
from pmuctl._api.secrets import note_setting
from pmuctl._api.text import printable
from pmuctl._plugins import ranges
from pmuctl._plugins.entries import Entry
from pmuctl._plugins.plugin import Plugin, hook_timeout
from pmuctl._plugins.workers import CallQueue, Workers

#: A plugin's name and a printable identity, which no two present PMUs share.
DeviceKey = tuple[str, str]

# A plugin may fail with a different message at every tick.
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

    def __init__(
        self, host: Host, installed: Iterable[Entry], given: Iterable[Entry], read_timeout: float
    ) -> None:
        self.host = host
        self.read_timeout = read_timeout
        self.workers = Workers()
        self.plugins: dict[str, Plugin] = {}
        #: The plugins that are not used, each with its state and the cause.
        self.unused: list[tuple[Plugin, str, str]] = []
        #: The faults of plugins that were needed, by their text, for the caller to report.
        self.problems: dict[str, PluginError] = {}
        self.conflicts: dict[str, PluginError] = {}
        self._pmus: dict[str, list[Pmu]] = {}
        self._keys: dict[Pmu, DeviceKey] = {}
        #: By identity, so that a device's calls never overlap, whatever it is called meanwhile.
        self._queues: dict[DeviceKey, CallQueue] = {}
        #: The PMUs that are no longer in `_pmus`, or never were, but may still be open.
        self._retired: list[Pmu] = []
        self._returned: list[Pmu] = []
        self._closed = False
        for entry in installed:
            if variable := disabled_by(entry.name):
                self.unused.append((Plugin(entry), "disabled", f"switched off by {variable}"))
            else:
                self._add(self._plugin(entry))
        self.plugins.update({entry.name: self._plugin(entry) for entry in given})
        self.plugins = dict(sorted(self.plugins.items()))

    def _plugin(self, entry: Entry) -> Plugin:
        return Plugin(entry, self.workers, hook_timeout(self.read_timeout))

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

    def configure(self, settings: Mapping[str, object]) -> None:
        """Gives plugins their `PLUGIN.KEY` settings. Call it before any is loaded."""
        for name, value in settings.items():
            note_setting(str(value), is_secret=False)
            plugin, _, key = name.rpartition(".")
            if not (plugin and key):
                raise UsageError(f"the setting '{name}' names no plugin", "write PLUGIN.KEY=VALUE")
            self.named(plugin).entry.settings[key] = "" if value is None else str(value)
        for each in self.plugins.values():
            if each.entry.settings:
                each.check_settings()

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
                    self._enrol(plugin, _by_key(plugin.discover(self.host)))
                except PluginError as error:
                    plugin.error = error
        return self._pmus[plugin.name]

    def _enrol(self, plugin: Plugin, found: dict[DeviceKey, Pmu]) -> None:
        self._pmus[plugin.name] = list(found.values())
        self._keys.update({pmu: key for key, pmu in found.items()})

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

    def key(self, pmu: Pmu) -> DeviceKey:
        return self._keys.get(pmu) or (pmu.plugin, printable(pmu.identity))

    def present(self) -> dict[DeviceKey, Pmu]:
        """The PMUs of the plugins that have been needed so far."""
        return {self._keys[pmu]: pmu for pmus in self._pmus.values() for pmu in pmus}

    def queue(self, pmu: Pmu) -> CallQueue:
        queue = CallQueue(pmu.plugin, pmu.name, pmu.timeout or 0)
        return self._queues.setdefault(self.key(pmu), queue)

    def is_busy(self, key: DeviceKey) -> bool:
        return key in self._queues and self._queues[key].busy

    def refresh(self, renew: Collection[DeviceKey] = ()) -> bool:
        """Discovers again, and says whether anything changed. Those in `renew` count as new.

        A device that has not changed keeps its `Pmu`. Call `release_retired` for the others.
        """
        before, changed = self.present(), False
        for name, old in list(self._pmus.items()):
            plugin = self.plugins[name]
            if plugin.types is None or (old and all(pmu.scope.per_cpu for pmu in old)):
                continue
            try:
                found = _by_key(self._rediscover(plugin))
            except PluginError as fault:  # as when a device leaves while it is looked at
                self.report(fault)
                continue
            same = [
                key
                for key, pmu in found.items()
                if key in before and key not in renew and _unchanged(before[key], pmu)
            ]
            self._release_unused([found[key] for key in same])
            found.update({key: before[key] for key in same})
            if set(old) != set(found.values()):
                changed, plugin.error = True, None
                self._retired += set(old).difference(found.values())
                self._enrol(plugin, found)
        return changed

    def find_again(self, lost: Pmu) -> Pmu | None:
        """The PMU that now has a lost one's identity. Give it back with `forget`."""
        pmus = self._rediscover(self.plugins[lost.plugin])
        same = [pmu for pmu in pmus if pmu.identity == lost.identity and pmu.absent is None]
        # Of two with one identity, neither is known to be the one that was lost.
        found = same[0] if len(same) == 1 and not self._closed else None
        self._release_unused([pmu for pmu in pmus if pmu is not found])
        if found is not None:
            self._returned.append(found)
        return found

    def _rediscover(self, plugin: Plugin) -> list[Pmu]:
        return plugin.discover(self.host, self.read_timeout)

    def forget(self, pmu: Pmu) -> None:
        if pmu in self._returned:
            self._returned.remove(pmu)
            self._exit(pmu)

    def release_retired(self, in_use: Collection[Pmu] = ()) -> list[Pmu]:
        """Lets go of the PMUs that `refresh` replaced, and returns them."""
        unused = [pmu for pmu in self._retired if pmu not in in_use]
        self._retired = [pmu for pmu in self._retired if pmu in in_use]
        self._release(unused, self._exit, self.queue)
        for pmu in unused:
            del self._keys[pmu]
        known = set(self._keys.values())
        self._queues = {k: queue for k, queue in self._queues.items() if k in known or queue.busy}
        return unused

    def _release_unused(self, pmus: list[Pmu]) -> None:
        """They were never opened, so they need not wait for their devices' calls."""
        self._release(pmus, self._exit, lambda pmu: self.plugins[pmu.plugin].queue)

    def _release(
        self, pmus: list[Pmu], release: Callable[[Pmu], None], queue_of: Callable[[Pmu], CallQueue]
    ) -> None:
        jobs = []
        for pmu in pmus:
            if pmu.may_block and self.plugins[pmu.plugin].has_hook("exit"):
                jobs.append((queue_of(pmu), functools.partial(release, pmu)))
            else:
                release(pmu)
        self.workers.finish(jobs, self.read_timeout)

    def _exit(self, pmu: Pmu) -> None:
        if error := self.plugins[pmu.plugin].exit(pmu):
            self.report(error)

    def after_fork(self) -> None:
        self.workers.reset()
        for queue in *self._queues.values(), *(plugin.queue for plugin in self.plugins.values()):
            queue.busy = False

    def hung(self) -> list[str]:
        """The names of the PMUs with a call in flight."""
        return [queue.name for queue in self._queues.values() if queue.busy]

    def close(self, patience: float = 0) -> None:
        if not self._closed:
            self._closed = True
            self._release([*self.present().values(), *self._retired], self._exit, self.queue)
            self._release(list(self._returned), self.forget, self.queue)
        self.workers.close(patience)


def _unchanged(old: Pmu, new: Pmu) -> bool:
    facts = ("name", "aliases", "labels", "sysfs_path", "absent")
    return all(getattr(old, fact) == getattr(new, fact) for fact in facts)


def _by_key(pmus: list[Pmu]) -> dict[DeviceKey, Pmu]:
    identities = [printable(pmu.identity) for pmu in pmus]
    uses = Counter(identities)
    keyed: dict[DeviceKey, Pmu] = {}
    for pmu, identity in zip(pmus, identities, strict=True):
        if uses[identity] > 1:
            identity += f" {printable(pmu.name)}"
            while identity in uses or (pmu.plugin, identity) in keyed:
                identity += "'"
        keyed[pmu.plugin, identity] = pmu
    return keyed
