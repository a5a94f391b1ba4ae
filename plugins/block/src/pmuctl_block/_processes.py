"""The bytes that the measured tasks read and wrote, as proc_pid_io(5) has them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from pmuctl import (
    Host,
    MeasuredCommand,
    Missing,
    ProcessStat,
    ProcessTree,
    Reset,
    Target,
    read_text,
    run_as_root,
)
from pmuctl_block._statistics import Reader, Values

#: In the order of `_FIELDS`. A process's include those of the children that it has waited for.
_Bytes = tuple[int, ...]

_FIELDS = ("read_bytes:", "write_bytes:", "rchar:", "wchar:")
_ASKED = (2, 3)
_NONE = (0,) * len(_FIELDS)
_USAGE_BLOCK = 512
_NO_TASKS = Missing(
    "the I/O of processes is not counted on CPUs",
    "leave out -a and -C, or count disk_read_bytes and disk_write_bytes",
    unsupported=True,
)
_NEEDS_CHILDREN = Missing(
    "the kernel adds the I/O of children to their parent's",
    "measure the children too, or name threads with -t",
    unsupported=True,
)
_ENDED = Missing(
    "the target ended, and took its I/O since the last read with it",
    "let pmuctl start the command",
)
_NO_ASKED = Missing("procfs does not show the bytes that were asked for", unsupported=True)
_FELL = Missing("the I/O of one of the tasks went down")


def open_processes(
    host: Host, target: Target, configs: Sequence[int], cleanup: ExitStack
) -> Reader | Missing:
    """`configs` are places in `_FIELDS`."""
    if target.cpus or not (target.processes or target.threads):
        return _NO_TASKS
    if target.processes and not target.inherit:
        return _NEEDS_CHILDREN
    tasks = _Tasks(host, target)
    if any(config in _ASKED for config in configs):
        tasks.look_at_exit(cleanup)
    if isinstance(first := tasks.read(), Missing):
        return first

    def read() -> Values | Missing:
        totals = tasks.read()
        if isinstance(totals, Missing):
            return totals
        fell, tasks.fell = tasks.fell, False
        return [
            (config in _ASKED and tasks.asked_unknown)
            or (Reset(totals[config], _FELL) if fell else totals[config])
            for config in configs
        ]

    return read


def _sum(parts: Iterable[_Bytes]) -> _Bytes:
    return tuple(map(sum, zip(_NONE, *parts, strict=True)))


def _read_bytes(folder: str) -> _Bytes | None:
    """None if the task is gone or private. Once it exits, only root may open its file."""
    return _parsed(read_text(f"{folder}/io") or "")


def _parsed(text: str) -> _Bytes | None:
    words = text.split()
    named = {_FIELDS[at]: "0" for at in _ASKED} | dict(zip(words[::2], words[1::2], strict=False))
    try:
        return tuple(int(named[field]) for field in _FIELDS)
    except (KeyError, ValueError):
        return None


class _Tasks:
    def __init__(self, host: Host, target: Target) -> None:
        self._host = host
        self._threads: dict[int, _Bytes] = dict.fromkeys(target.threads, _NONE)
        self._roots = set(target.processes)
        command = target.command
        self._command = command if command and command.pid in self._roots else None
        self._tree = ProcessTree(host, self._roots)
        #: The last good reading of each member, by its id and start time.
        self._last: dict[tuple[int, int], _Bytes] = {}
        self._departed = self._highest = _NONE
        self._at_exit: _Bytes | None = None
        #: Why the bytes that were asked for have no number, if they have none.
        self.asked_unknown: Missing | None = None
        #: Set when a task's bytes have gone down, which would cancel those of the others.
        self.fell = False

    def look_at_exit(self, cleanup: ExitStack) -> None:
        """Reads rchar and wchar before the command is reaped, since its rusage lacks them."""
        if "rchar:" not in (read_text(f"{self._host.proc}/self/io") or ""):
            self.asked_unknown = _NO_ASKED
        if self._command is None:
            return
        try:
            file = open(f"{self._host.proc}/{self._command.pid}/io", "rb", buffering=0)  # noqa: SIM115
        except OSError:
            return
        cleanup.enter_context(file)

        def look() -> None:
            self._at_exit = _parsed(os.pread(file.fileno(), 4096, 0).decode())

        self._command.before_reaping(look)

    def _of_reaped(self, command: MeasuredCommand) -> _Bytes:
        assert command.usage is not None
        self.asked_unknown = self.asked_unknown or (None if self._at_exit else _refused())
        blocks = command.usage.ru_inblock, command.usage.ru_oublock
        asked = [(self._at_exit or _NONE)[at] for at in _ASKED]
        return (*(each * _USAGE_BLOCK for each in blocks), *asked)

    def read(self) -> _Bytes | Missing:
        parts = []
        for thread, before in self._threads.items():
            if (own := _read_bytes(f"{self._host.proc}/{thread}/task/{thread}")) is None:
                return _refused() if ProcessStat.read(self._host, thread, thread=True) else _ENDED
            self._note_change(before, own)
            self._threads[thread] = own
            parts.append(own)
        readings = self._update()
        roots = self._tree.roots
        for pid in self._roots:
            command = self._command if self._command and self._command.pid == pid else None
            if command and command.usage:
                parts.append(self._of_reaped(command))
                continue
            if (root := roots.get(pid)) is None:
                return _ENDED
            if readings[pid] is None and not root.exiting:
                return _refused()
            if readings[pid] is None and not command:  # a command's total comes with its usage
                return _ENDED
        # Bytes that are passing from a child to its parent must not look like a reset.
        total = _sum([*parts, self._departed, *self._last.values()])
        self._highest = tuple(map(max, self._highest, total))
        return self._highest

    def _note_change(self, before: _Bytes, now: _Bytes) -> None:
        if any(new < old for new, old in zip(now, before, strict=True)):
            self.fell, self._highest = True, _NONE

    def _update(self) -> dict[int, _Bytes | None]:
        """Walks the tree, and returns what could be read of each member."""
        readings: dict[int, _Bytes | None] = {}

        def visit(pid: int) -> None:
            readings[pid] = _read_bytes(f"{self._host.proc}/{pid}")

        left = self._tree.update(visit)
        last = self._last
        lost = (last[each.pid, each.started] for each, heir in left.items() if heir is None)
        self._departed = _sum([self._departed, *lost])
        # A member that has exited or become another user keeps its last reading.
        self._last = {
            (pid, member.started): readings[pid] or last.get((pid, member.started), _NONE)
            for pid, member in self._tree.members.items()
        }
        for key, now in self._last.items():
            if not self._tree.members[key[0]].exiting:
                self._note_change(last.get(key, now), now)
        return readings


def _refused() -> Missing:
    return Missing("the I/O of another user's process is private", run_as_root())
