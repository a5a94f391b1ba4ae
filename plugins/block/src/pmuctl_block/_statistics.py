"""Reads a disk's `stat` file, once for all of its events, and vets each change."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from pmuctl import DeviceLost, Missing, Reset
from pmuctl_block._disks import Disk
from pmuctl_block._fields import FEWEST, IN_FLIGHT, false_changes, not_kept

Values = list["int | Reset | Missing"]
Reader = Callable[[], "Values | Missing"]

_REMOVED = "the disk was removed"
_GARBLED = Missing("the disk's statistics are not a row of numbers")
_WAS_OFF = Missing("the disk's statistics were switched off for a part of this time")


class Statistics:
    """`update` reads the file. The attributes then describe it."""

    def __init__(self, disk: Disk, cleanup: ExitStack) -> None:
        self._disk = disk
        self._clock = disk.kernel.host.clock
        self._has_queue = disk.has_queue
        self._file = _open(f"{disk.folder}/stat", cleanup)
        self._switch: int | None = None
        if not disk.ignores_switch() and os.path.exists(path := f"{disk.folder}/queue/iostats"):
            self._switch = _open(path, cleanup)
        if disk.is_gone():  # another may have its name by now
            raise DeviceLost(_REMOVED)
        # The real sysfs fails the read of a removed file, which spares a look-up.
        self._is_made_up = str(disk.kernel.host.sys) != "/sys"
        self._was_on = self._was_off = False
        self._text = b""
        self._read_at = 0
        self.row: list[int] = []
        #: By field: why its change since the row before is false, and why it has no value.
        self.why_false: dict[int, Missing] = {}
        self.lacking: dict[int, Missing] = {}

    def update(self) -> Missing | None:
        if self._is_made_up and self._disk.is_gone():
            raise DeviceLost(_REMOVED)
        try:
            text, now = os.pread(self._file, 1024, 0), self._clock()
            is_off = self._switch is not None and os.pread(self._switch, 1, 0) == b"0"
        except OSError as error:
            if error.errno in (errno.ENODEV, errno.ENOENT):
                raise DeviceLost(_REMOVED) from None
            raise
        if is_off and not self._may_count_anyway(text):
            self._was_off = True
            return self._disk.switched_off()
        why_false = {}
        if text != self._text or not text:
            try:
                row = list(map(int, text.split()))
            except ValueError:
                return _GARBLED
            if len(row) < FEWEST:
                return _GARBLED
            disk = self._disk
            if self.row:
                seconds = (now - self._read_at) / 1e9
                why_false = false_changes(self.row, row, seconds, disk.kernel.is_32_bit)
            self.lacking = not_kept(row, has_queue=self._has_queue, is_hardware=disk.is_hardware)
            self._text, self.row = text, row
        if self._was_off and not is_off:
            why_false = dict.fromkeys(range(len(self.row)), _WAS_OFF)
        self.why_false, self._read_at = why_false, now
        self._was_on, self._was_off = not is_off, is_off and self._switch is not None
        return None

    def _may_count_anyway(self, text: bytes) -> bool:
        """Some drivers without a queue do. They get a baseline, and must then be seen to move."""
        if self._has_queue or self._was_on:
            return False
        if self._text and text != self._text:
            self._switch, self._was_off = None, False
        return self._switch is None or not self._text

    def peek(self) -> list[int]:
        """The row as it is now, unvetted."""
        return [int(word) for word in os.pread(self._file, 1024, 0).split() if word.isdigit()]

    def values(self, fields: Sequence[int]) -> Values:
        row, why_false, lacking = self.row, self.why_false, self.lacking
        if not (why_false or lacking):
            return [row[field] for field in fields]
        return [lacking.get(field) or marked(row[field], field, why_false) for field in fields]


def marked(value: int, field: int, why_false: dict[int, Missing]) -> int | Reset:
    return Reset(value, why_false[field]) if field in why_false and field != IN_FLIGHT else value


def _open(path: str, cleanup: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    return descriptor
