"""Notices that a cgroup was removed, and perhaps made again, while CPUs counted in it.

The kernel's counters stay with the old cgroup. They read without an error, and never move again.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pmuctl._api.readings import Missing
from pmuctl._measure.batch import Batch, inode_of

_PAUSE_NS = 50_000_000


class RemovedCgroups:
    why = Missing("its cgroup was removed during the run, as when a unit restarts", "start again")

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._watched: dict[tuple[Path, int | None], list[Batch]] = {}
        for batch in batches:
            # What is opened once for a cgroup reads its files, and finds out by itself.
            if batch.target.cgroup is not None and batch.target.cpu is not None:
                key = batch.target.cgroup, batch.cgroup_inode
                self._watched.setdefault(key, []).append(batch)
        self._removed: list[Batch] = []
        self._next_look_ns = 0

    def look(self, now_ns: int, *, at_once: bool) -> list[Batch]:
        """The batches whose cgroup has gone. Unless `at_once`, it checks once per pause."""
        if at_once or now_ns >= self._next_look_ns:
            self._next_look_ns = now_ns + _PAUSE_NS
            for folder, inode in list(self._watched):
                if inode_of(folder) != inode:
                    self._removed += self._watched.pop((folder, inode))
        return self._removed
