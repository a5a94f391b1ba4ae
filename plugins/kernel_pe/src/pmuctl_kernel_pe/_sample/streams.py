"""Turns the counts in samples into changes.

A stream is one copy of the group: a thread's on one CPU, or a whole CPU's. Its counts start at 0
and only its own samples show them, so its changes add up to its last counts whatever was lost.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from operator import sub

from pmuctl_kernel_pe._sample.parse import Snapshot

_MOST_RETIRED = 4096


class Streams:
    def __init__(
        self,
        names: Iterable[str],
        names_by_cpu: Mapping[int, Sequence[str]],
        task_clocks: Iterable[str] = (),
    ) -> None:
        self._no_clocks: dict[str, None] = dict.fromkeys(task_clocks)
        self._resumed: set[int] = set()
        self._blank: dict[str, int | None] = dict.fromkeys(names)
        self._names_by_cpu = names_by_cpu
        self._live: dict[int, tuple[int, ...]] = {}
        # A thread that execs takes its process's id, and so seems to have vanished. Were its counts
        # forgotten at once, its next sample would repeat them all.
        self._retired: OrderedDict[int, tuple[int, ...]] = OrderedDict()

    def changes(self, snapshot: Snapshot) -> dict[str, int | None]:
        """By row name; None for a member that this stream lacks."""
        stream, counts = snapshot.stream, snapshot.counts
        last = self._live.get(stream) or self._retired.pop(stream, None)
        self._live[stream] = counts
        values = self._blank.copy()
        changes = counts if last is None else map(sub, counts, last)
        values.update(zip(self._names_by_cpu[snapshot.cpu], changes, strict=False))
        if stream in self._resumed:
            self._resumed.remove(stream)
            values.update(self._no_clocks)
        return values

    def note_resumed(self, stream: int) -> None:
        """After throttling, the kernel restarts task-clock from a stale time, and counts twice."""
        self._resumed.add(stream)

    def retire(self, streams: Iterable[int]) -> None:
        """Releases the streams of a thread that has ended."""
        for stream in streams:
            self._resumed.discard(stream)
            if stream in self._live:
                self._retired[stream] = self._live.pop(stream)
        while len(self._retired) > _MOST_RETIRED:
            self._retired.popitem(last=False)
