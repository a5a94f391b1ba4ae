"""Everything that can be counted on a host."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from pmuctl._api.errors import EventError, PluginError
from pmuctl._api.events import Event, Metric, ResolvedEvent
from pmuctl._api.fields import names
from pmuctl._api.host import Host
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._plugins import watchdog
from pmuctl._plugins.entries import Entry, file_entry, installed_entries
from pmuctl._plugins.registry import DeviceKey, Registry
from pmuctl._resolve.events import event_fields, resolve_listed, resolve_text
from pmuctl._resolve.lookup import Lookup
from pmuctl._resolve.search import Search

if TYPE_CHECKING:
    from typing_extensions import Self

    from pmuctl._resolve.drives import DriveChoice

DEFAULT_READ_TIMEOUT = 2.0


class Catalog:
    """The plugins, their PMUs and their events. A plugin is imported when it is first needed.

    `plugins` maps names to modules, classes or objects to use instead of the installed plugins;
    `plugin_files` adds single files. `devices` narrows the PMUs of drives to those named by
    serial, block device or file. `read_timeout` is the seconds allowed to any call that may block.
    `settings` is as `--set`, with keys such as `prom.url`.
    Close it, or use `with`. It is for one thread at a time.
    """

    def __init__(
        self,
        host: Host | None = None,
        *,
        plugins: Mapping[str, object] | None = None,
        plugin_files: Iterable[str | os.PathLike[str]] = (),
        devices: Sequence[str] = (),
        read_timeout: float = DEFAULT_READ_TIMEOUT,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.host = host or Host.from_environment()
        self._drives: DriveChoice | None = None
        if devices:
            from pmuctl._resolve.drives import DriveChoice

            self._drives = DriveChoice(self.host, names(devices))
        #: For the library's callers that share it between threads.
        self._lock = threading.RLock()
        self._pid = os.getpid()
        given = [
            Entry(name, functools.partial(lambda found: found, plugin))
            for name, plugin in (plugins or {}).items()
        ]
        given += map(file_entry, plugin_files)
        installed = installed_entries() if plugins is None else ()
        self._registry = Registry(self.host, installed, given, read_timeout)
        self._registry.configure(settings or {})
        #: What devices said that they support, kept only once `_follow_devices` is called.
        self._probed: dict[Pmu, list[Event | Metric]] | None = None
        self._lookup = Lookup(self._registry)
        self._search = Search(self._registry, self._lookup, self._wanted)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self, patience: float = 0) -> None:
        """Releases every PMU. One whose call hangs is released when that returns, which this
        waits for at most `patience` seconds."""
        self._registry.close(patience)

    @property
    def read_timeout(self) -> float:
        return self._registry.read_timeout

    @read_timeout.setter
    def read_timeout(self, seconds: float) -> None:
        self._registry.read_timeout = seconds

    @property
    def problems(self) -> list[PluginError]:
        """The faults so far of plugins that were needed. Each cost only its plugin's rows."""
        return list(self._registry.problems.values())

    def pmus(self, *plugins: str) -> list[Pmu]:
        """The PMUs of the named plugins, or of all. Absent ones are included."""
        registry = self._registry
        chosen = [registry.named(name) for name in dict.fromkeys(plugins)]
        pmus: list[Pmu] = []
        for plugin in chosen or registry.plugins.values():
            pmus += filter(self._wanted, registry.pmus(plugin))
            if plugin.error is not None:
                registry.report(plugin.error)
        return pmus

    def resolve(self, *events: str, merge: bool = True) -> list[ResolvedEvent]:
        """What event strings, as given to `-e`, mean here. Nothing is opened.

        Without `merge`, PMUs that would add up to one row get a row each. Raises `EventError`.
        """
        return [event for text in events for event in resolve_text(self._search, text, merge=merge)]

    def offers(self, pmus: Iterable[Pmu], *, probe: bool = True) -> dict[Pmu, list[Event | Metric]]:
        """Each PMU's events and metrics. With `probe`, devices are asked what they support."""
        pmus = list(pmus)
        if not probe or self._probed is None:
            return self._offers(pmus, probe)
        self._probed.update(self._offers([pmu for pmu in pmus if pmu not in self._probed], True))
        return {pmu: self._probed[pmu] for pmu in pmus}

    def _offers(self, pmus: list[Pmu], probe: bool) -> dict[Pmu, list[Event | Metric]]:
        registry = self._registry
        answers: dict[Pmu, list[Event | Metric]] = {}

        def ask(pmu: Pmu) -> None:
            try:
                answers[pmu] = registry.plugins[pmu.plugin].list_events(pmu, probe=True)
            except PluginError as fault:
                registry.report(fault)
                answers[pmu] = []

        if probe:
            jobs = [(registry.queue(p), functools.partial(ask, p)) for p in pmus if p.may_block]
            registry.workers.run(jobs, self.read_timeout)
            for pmu in pmus:
                if not pmu.may_block:
                    ask(pmu)

        offered: dict[Pmu, list[Event | Metric]] = {}
        for pmu in pmus:
            items = answers.get(pmu)
            missing = pmu.absent
            if items is None:
                missing = missing or (self._no_answer(pmu) if probe else None)
                try:
                    items = self._lookup.listed(pmu)
                except PluginError as fault:
                    registry.report(fault)
                    items = []
            offered[pmu] = [attrs.evolve(i, missing=missing) for i in items] if missing else items
        return offered

    # The rest is for the core alone.

    def _wanted(self, pmu: Pmu) -> bool:
        return self._drives is None or self._drives.keeps(pmu)

    def _named_drives(self, pmus: Iterable[Pmu]) -> dict[str, list[str]]:
        """For each drive that the user named, the names of its PMUs among these."""
        return self._drives.pmus_by_drive(pmus) if self._drives else {}

    def _use_only(self, plugins: Sequence[str]) -> None:
        if plugins:
            self._registry.use_only(plugins)

    def _describe_plugins(self) -> str:
        return self._registry.describe_installed()

    def _report(self, problem: PluginError) -> None:
        self._registry.report(problem)

    def _blame(self, plugin: str, doing: str, cause: BaseException | str) -> Missing:
        """Reports a plugin's fault, and returns it as the reason for a row."""
        fault = self._registry.plugins[plugin].fault(doing, cause)
        self._registry.report(fault)
        return Missing(fault.reason, fault.remedy)

    def _pmus_knowing(self, name: str) -> list[Pmu]:
        """The PMUs of the plugins that may have an event, metric or group of this name."""
        pmus: list[Pmu] = []
        for plugin in self._registry.plugins.values():
            if plugin.entry.may_know_name(name):
                pmus += filter(self._wanted, self._registry.pmus(plugin))
                if plugin.error and plugin.entry.declares_name(name):
                    self._registry.report(plugin.error)
        return [pmu for pmu in pmus if pmu not in self._search.other_cores]

    def _fault_among_knowing(self, name: str) -> Missing | None:
        """That of a plugin which declares the name, and could not say what it has."""
        for plugin in self._registry.plugins.values():
            if plugin.entry.declares_name(name):
                try:
                    for pmu in self._registry.pmus(plugin):
                        self._lookup.metrics(pmu)
                except PluginError as fault:
                    return Missing(fault.reason, fault.remedy)
                if plugin.error:
                    return Missing(plugin.error.reason, plugin.error.remedy)
        return None

    def _metrics(self, pmu: Pmu) -> list[Metric]:
        """Without asking the device. A fault is reported to those who ask for its events."""
        try:
            return self._lookup.metrics(pmu)
        except PluginError:
            return []

    def _unlisted_metrics(self, name: str) -> list[tuple[Pmu, Metric]]:
        """Those of this name or group that plugins keep in costly tables."""
        found: list[tuple[Pmu, Metric]] = []
        for pmu in self._pmus_knowing(name):
            try:
                found += [(pmu, metric) for metric in self._lookup.unlisted_metrics(pmu, name)]
            except PluginError as fault:
                self._registry.report(fault)
        return found

    def _is_plain_event(self, name: str) -> bool:
        """Whether a PMU knows the name without a costly table."""
        try:
            return any(self._lookup.find(pmu, name) for pmu in self._pmus_knowing(name))
        except (EventError, PluginError):
            return True  # resolving it says what is wrong

    def _resolve_from(self, first: Pmu | None, text: str, *, merge: bool) -> list[ResolvedEvent]:
        return resolve_text(self._search, text, merge=merge, first=first)

    def _resolve_in(self, plugins: Sequence[str], text: str) -> list[ResolvedEvent]:
        """As if only these plugins were installed."""
        chosen = [self._registry.named(name) for name in plugins]
        search = Search(self._registry, self._lookup, self._wanted, chosen)
        return resolve_text(search, text, merge=False)

    def _resolve_listed(self, pmu: Pmu, event: Event) -> ResolvedEvent:
        return resolve_listed(self._lookup, pmu, event)

    def _growing(self, glob: str) -> list[Pmu]:
        return self._search.growing(glob)

    def _has_news(self, pmu: Pmu) -> bool:
        """Whether it has learnt of new names. If so, it is asked for its names afresh."""
        try:
            has_news = pmu.news is not None and bool(watchdog.call(pmu.news))
        except BaseException as cause:
            self._blame(pmu.plugin, "in news", cause)
            return False
        if has_news:
            self._forget_names(pmu)
        return has_news

    def _follow_devices(self) -> None:
        """From now on, each device is asked only once what it supports."""
        self._probed = {}

    def _offers_more(self, key: DeviceKey) -> bool:
        """Whether a device, if it is asked again, has something that it lacked."""
        pmu = self._registry.present().get(key)
        if pmu is None or not self._probed or pmu not in self._probed:
            return False
        lacked = {item.name for item in self._probed[pmu] if item.missing}
        again = self._offers([pmu], True)[pmu] if lacked else ()
        return any(item.name in lacked and not item.missing for item in again)

    def _refresh(self, renew: Collection[DeviceKey]) -> bool:
        """Looks again at which devices there are, and says whether that has changed."""
        if self._drives is not None:
            self._drives.hold(self._registry.present())
        changed = self._registry.refresh(renew)
        if changed:
            if self._drives is not None:
                self._drives.follow(self._registry.present())
            self._search = Search(self._registry, self._lookup, self._wanted)
        news = [self._has_news(pmu) for pmu in self._registry.present().values() if pmu.news]
        return changed or any(news)

    def _release_retired(self, in_use: Collection[Pmu]) -> None:
        for pmu in self._registry.release_retired(in_use):
            self._forget_names(pmu)

    def _forget_names(self, pmu: Pmu) -> None:
        self._lookup.forget(pmu)
        (self._probed or {}).pop(pmu, None)

    def _forget_returned(self, pmu: Pmu) -> None:
        self._lookup.forget(pmu)
        self._registry.forget(pmu)

    def _after_fork(self) -> None:
        """A forked child has none of the threads that held our locks and made our calls."""
        if self._pid != os.getpid():
            self._pid, self._lock = os.getpid(), threading.RLock()
            self._registry.after_fork()

    def _no_answer(self, pmu: Pmu) -> Missing:
        return Missing(
            f"{pmu.name} did not answer within {max(self.read_timeout, pmu.timeout or 0):g} s",
            "check the device, or raise --read-timeout",
        )

    def _move(self, event: ResolvedEvent, pmu: Pmu) -> ResolvedEvent:
        """The same event on a device that has returned as `pmu`."""
        name, terms = event.origin
        try:
            found: list[Event | None] = [None] if name is None else [*self._lookup.find(pmu, name)]
            if len(found) != 1:
                raise EventError(f"{pmu.name} returned without this event")
            made = self._lookup.configure(pmu, found[0], terms)
        except (EventError, PluginError) as error:
            return attrs.evolve(event, pmu=pmu, missing=Missing(error.reason))
        return attrs.evolve(event, **event_fields(pmu, made), pmu=pmu)
