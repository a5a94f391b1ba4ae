"""Plugins' part in a run: they prepare its command, and mark its phases."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from pmuctl._api.errors import PluginError, PmuctlError, UsageError
from pmuctl._api.pmu import Pmu
from pmuctl._api.secrets import concealed
from pmuctl._measure.command import Command
from pmuctl._measure.ending import wait_readable
from pmuctl._measure.timeline import Timeline
from pmuctl._plugins import watchdog
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.stream import Mark
from pmuctl._sources.detached import fork_detached
from pmuctl._sources.launch import Launcher

MOST_PHASES = 1000


class _Request(NamedTuple):
    pmu: Pmu
    name: str | None
    then: Callable[[], object] | None
    due_ns: int | None
    in_order: bool


class Work:
    """For one run. Close it."""

    def __init__(
        self,
        catalog: Catalog,
        launcher: Launcher,
        interval: float | None,
        say: Callable[[str], None],
    ) -> None:
        self.catalog, self.launcher, self.interval, self.say = catalog, launcher, interval, say
        self.pid: int | None = None
        self.has_ended = False
        self.watched: dict[int, Callable[[], object]] = {}
        self._requests: deque[_Request] = deque()
        self._names = {""}
        self._runs: list[_Run] = []
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def prepare(self, pmus: Sequence[Pmu], argv: Sequence[str]) -> Command | None:
        """The command as they want it, waiting for its `start`."""
        words, environment, descriptors = list(argv), dict[str, str](), dict[int, int]()
        try:
            for pmu in pmus:
                self._runs.append(run := _Run(self, pmu, words, environment))
                run.prepare()
                if taken := descriptors.keys() & run.descriptors.keys():
                    names = " and ".join(
                        r.pmu.plugin for r in self._runs if taken & {*r.descriptors}
                    )
                    raise UsageError(f"the plugins {names} cannot both take the command's output")
                descriptors |= run.descriptors
            command = self.launcher._hold(words, environment, descriptors) if argv else None
        finally:
            for descriptor in {each for run in self._runs for each in run.descriptors.values()}:
                os.close(descriptor)
        self.pid = command.pid if command else None
        return command

    def attach(self, timeline: Timeline) -> None:
        def wake() -> None:
            os.read(self._woken, 65536)
            timeline.wake()

        def serve(descriptor: int) -> None:
            if not self._serve(descriptor):
                timeline.unwatch(descriptor)

        timeline.watch(self._woken, wake)
        for descriptor in self.watched:
            timeline.watch(descriptor, functools.partial(serve, descriptor))

    def look(self) -> None:
        for descriptor in wait_readable(list(self.watched), 0):
            self._serve(descriptor)

    def _serve(self, descriptor: int) -> bool:
        if not self.watched[descriptor]():
            del self.watched[descriptor]
        return descriptor in self.watched

    def request(self, request: _Request) -> None:
        if self._wake >= 0:
            self._requests.append(request)
            with contextlib.suppress(OSError):
                os.write(self._wake, b"!")

    @property
    def waiting(self) -> int:
        """The number of marks that have yet to be taken."""
        return len(self._requests)

    def take_mark(self, read_ns: int) -> Mark:
        """The first that is waiting. The counters were read by `read_ns`."""
        pmu, name, then, due_ns, in_order = self._requests.popleft()
        late_ns = 0 if due_ns is None else max(read_ns - due_ns, 0)
        if then is not None:
            self.guarded(pmu, "after a mark", then)
        if name is None:
            return Mark(lost=True)
        if name not in self._names and len(self._names) > MOST_PHASES:
            self.say(f"only the first {MOST_PHASES} phases are kept apart; the rest are in none")
            name = ""
        self._names.add(name)
        return Mark(concealed(name), late_ns, pmu.name if in_order and late_ns else "")

    def guarded(self, pmu: Pmu, doing: str, function: Callable[[], object]) -> object:
        try:
            return watchdog.call(function)
        except BaseException as cause:
            self.catalog._blame(pmu.plugin, doing, cause)
            return None

    def close(self) -> None:
        while self._runs:
            run = self._runs.pop()
            self.guarded(run.pmu, "in clean-up", run.cleanup.close)
        if self._wake >= 0:
            wake, self._wake = self._wake, -1
            os.close(wake)
            os.close(self._woken)


class _Run:
    """One PMU's `Run`."""

    def __init__(
        self,
        work: Work,
        pmu: Pmu,
        argv: list[str],
        environment: dict[str, str],
    ) -> None:
        self._work, self.pmu = work, pmu
        self.argv, self.environment = argv, environment
        self.descriptors: dict[int, int] = {}
        self.cleanup = ExitStack()
        self.user, self.interval = work.launcher._other_user, work.interval
        # Only the PMUs that may block can hold a reading up.
        slow = (pmu for pmu in work.catalog._registry.present().values() if pmu.may_block)
        self.timeout = max([work.catalog.read_timeout, *(pmu.timeout or 0 for pmu in slow)])

    @property
    def pid(self) -> int | None:
        return self._work.pid

    @property
    def has_ended(self) -> bool:
        return self._work.has_ended

    def prepare(self) -> None:
        assert self.pmu.prepare is not None
        try:
            watchdog.call(self.pmu.prepare, self)
        except BaseException as cause:
            if isinstance(cause, PmuctlError) and not isinstance(cause, PluginError):
                raise
            self._work.catalog._blame(self.pmu.plugin, "in prepare", cause)

    def fork(self, serve: Callable[[], object], descriptors: Collection[int]) -> int:
        return fork_detached(serve, descriptors, self.user)

    def watch(self, descriptor: int, on_readable: Callable[[], bool]) -> None:
        guarded = functools.partial(self._work.guarded, self.pmu, "in a watch", on_readable)
        self._work.watched[descriptor] = guarded

    def mark(
        self,
        name: str | None,
        then: Callable[[], object] | None = None,
        *,
        due_ns: int | None = None,
        in_order: bool = True,
    ) -> None:
        if not self.pmu.pushed:
            raise PluginError("only a PMU that is pushed may mark phases")
        self._work.request(_Request(self.pmu, name and str(name), then, due_ns, in_order))

    def say(self, message: str) -> None:
        self._work.say(message)
