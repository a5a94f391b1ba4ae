"""Reads an RDMA port's counters, some of which stop at their maximum instead of wrapping."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl import DeviceLost, Incomplete, Missing, ResolvedEvent, read_text
from pmuctl_nic._port_events import File

if TYPE_CHECKING:
    from pmuctl_nic._source import Value, Values

_NO_ANSWER = Missing("the RDMA port gave no number for this counter")


class PortReader:
    def __init__(self, folder: str, events: Sequence[ResolvedEvent]) -> None:
        self._folder, self._inode = folder, os.stat(folder).st_ino
        self._counters = [_Counter(folder, event.state) for event in events]

    def read(self) -> Values:
        values = [counter.read() for counter in self._counters]
        try:
            is_same = os.stat(self._folder).st_ino == self._inode
        except OSError:
            is_same = False
        if not is_same:
            raise DeviceLost("the RDMA device was removed")
        return values


class _Counter:
    def __init__(self, folder: str, files: Sequence[File]) -> None:
        self._folder, self._files = folder, files
        self._was_below_top = False

    def read(self) -> Value:
        for file in self._files:
            # It may hold "N/A (no PMA)", or fail.
            text = read_text(f"{self._folder}/{file.path}") or ""
            if text.isascii() and text.isdecimal():
                self._files = (file,)  # another file's count would not follow on from this
                return self._vetted(int(text), file)
        return _NO_ANSWER

    def _vetted(self, count: int, file: File) -> Value:
        # sysfs does not tell 32 bits from 64, but a wider counter does not stay on this value.
        is_stuck = bool(file.bits) and count == (1 << file.bits) - 1
        has_just_stuck, self._was_below_top = self._was_below_top, not is_stuck
        if not is_stuck:
            return count * file.factor
        why = Missing(
            f"the port's counter of {file.bits} bits is stuck at its top",
            "clear it with 'perfquery -R'",
        )
        return Incomplete(count * file.factor, why) if has_just_stuck else why
