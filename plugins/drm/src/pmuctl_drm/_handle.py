"""Follows a target's clients on one device, and gives each event its value."""

from __future__ import annotations

from collections.abc import Sequence
from time import thread_time_ns

from pmuctl import Missing, Narrowed, Opened, ProcessTree, Target, run_as_root
from pmuctl_drm._devices import Gpu
from pmuctl_drm._events import COUNTERS
from pmuctl_drm._fdinfo import MEMORY_KINDS, Key
from pmuctl_drm._procfs import fdinfo_paths, is_private, numeric_entries, read_clients
from pmuctl_drm._usage import Usage

# A search of the whole system that takes over 2 ms is repeated only after 50 times as long.
_CHEAP_SEARCH_NS = 2_000_000
_SEARCH_PAUSE = 50

_NO_CLIENT = Missing("only a client of the GPU shows it, and the target has none")
_NO_RATE = Missing("no client lasted long enough to show the rate of the GPU's clock")


def open_handle(gpu: Gpu, keys: Sequence[Key], target: Target) -> Opened | Missing:
    proc = str(gpu.host.proc)
    tasks = [] if target.cpus else [*target.processes, *target.threads]
    private = [is_private(proc, pid) for pid in tasks or [1]]
    if tasks and all(private):
        return Missing("the descriptors of another user's process are private", run_as_root())
    own_only = Narrowed("", "other users' GPU clients are left out", run_as_root())
    outcome = own_only if any(private) else None
    return Opened(Handle(gpu, keys, target, tasks), [outcome] * len(keys))


class Handle:
    def __init__(self, gpu: Gpu, keys: Sequence[Key], target: Target, tasks: list[int]) -> None:
        self._gpu, self._keys, self._target = gpu, keys, target
        self._proc, self._clock = str(gpu.host.proc), gpu.host.clock
        self._tree = ProcessTree(gpu.host, tasks, inherit=target.inherit) if tasks else None
        self._expected = {*gpu.offered(), *gpu.known.keys()}
        self._usage = Usage()
        self._paths: list[str] = []
        self._next_search = 0
        self._start: int | None = None

    def read(self) -> list[int | Missing]:
        self._search()
        clients = [client for client in read_clients(self._paths) if self._gpu.owns(client)]
        now = self._clock()
        self._usage.update(clients, now)
        if self._start is not None:
            return [self._value(key, self._start, now) for key in self._keys]
        self._start = now
        values = [self._value(key, now, now) for key in self._keys]
        # A client that starts later counts from zero, so the baseline is 0 even with no client.
        return [
            0 if isinstance(value, Missing) and key.kind in COUNTERS else value
            for key, value in zip(self._keys, values, strict=True)
        ]

    def _search(self) -> None:
        proc, skipped, command = self._proc, self._gpu.other_nodes, self._target.command
        if self._tree is not None:
            self._tree.update()
            self._paths = fdinfo_paths(proc, self._tree.members, skipped)
        elif self._clock() >= self._next_search or (command and command.usage):
            before = thread_time_ns()
            self._paths = fdinfo_paths(proc, numeric_entries(proc), skipped)
            if (cost := thread_time_ns() - before) > _CHEAP_SEARCH_NS:
                self._next_search = self._clock() + _SEARCH_PAUSE * cost

    def _value(self, key: Key, start: int, now: int) -> int | Missing:
        usage = self._usage
        kind, subject = key
        if kind in ("engine", "cycles"):
            return self._unreported(key) or usage.busy[key]
        if kind in MEMORY_KINDS:
            return self._unreported(key) or usage.memory[key]
        if kind.startswith("peak-"):
            key = Key(kind.removeprefix("peak-"), subject)
            return self._unreported(key) or usage.peaks[key]
        if not usage.had_client:
            return _NO_CLIENT
        if kind == "engine-capacity":
            no_time, no_cycles = (self._unreported(Key(k, subject)) for k in ("engine", "cycles"))
            return usage.facts.get(key) or (no_time and no_cycles) or 1
        if key not in usage.reported:
            return self._not_offered()
        if kind == "total-cycles":
            ticks = usage.clocks[key].between(start, now)
            return _NO_RATE if ticks is None else ticks
        return usage.facts.get(key, _NO_CLIENT)

    def _unreported(self, key: Key) -> Missing | None:
        """None if the key has a value, which is 0 for an engine or region that no client used."""
        usage, gpu = self._usage, self._gpu
        if key in usage.reported:
            return None
        if key not in self._expected:
            return self._not_offered()
        if not usage.had_client or (gpu.known.hides_idle_engines and key.kind == "engine"):
            return None
        # A driver that reports this kind at all leaves out only what the device lacks.
        same_kind = any(other.kind == key.kind for other in usage.reported)
        return None if same_kind else self._not_offered()

    def _not_offered(self) -> Missing:
        gpu = self._gpu
        remedy = f"'pmuctl list --unit {gpu.name}' shows what its clients report while one runs"
        if gpu.known.profiling and not any(k.kind == "engine" for k in self._usage.reported):
            switch = gpu.folder / "profiling" if gpu.folder else "the device's profiling file"
            remedy = f"for time and cycles, write {gpu.known.profiling} to {switch}"
        return Missing(f"no client of {gpu.driver} in the target reported it", remedy)
