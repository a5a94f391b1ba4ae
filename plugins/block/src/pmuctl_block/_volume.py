"""What file systems wrote to a disk, and whether the page cache still holds more for it."""

from __future__ import annotations

import math
from pathlib import Path

from pmuctl import Host, Incomplete, MeasuredCommand, Missing, Reset, read_text
from pmuctl_block._disks import Disk
from pmuctl_block._fields import SECTOR, WRITE_SECTORS

#: So much may be unwritten without a note: a share of the writes, or what an idle machine has.
_SHARE, _BACKGROUND_BYTES = 0.05, 256 << 10
_CACHED = Missing("some of what the command wrote is still in the page cache", "add --sync-after")
_NOT_YET_WRITTEN = Missing(
    "some of what was written is still in the page cache", "sync before the mark", pending=True
)
_GARBLED = Missing("a partition's statistics are not a row of numbers")


class Volume:
    def __init__(self, disk: Disk, command: MeasuredCommand | None) -> None:
        self._host = disk.kernel.host
        self._parts = disk.open_parts()
        self._command = command
        self._first: int | None = None
        self._dirty_before = _dirty_bytes(self._host)

    def of(self, whole: int | Reset | Missing) -> int | Reset | Missing | Incomplete:
        """Its sectors, given those of the whole disk."""
        if isinstance(whole, Missing):
            return whole
        if self._parts is not None:
            if (sectors := _written(self._parts)) is None:
                return _GARBLED
            whole = Reset(sectors, whole.why) if isinstance(whole, Reset) else sectors
        if isinstance(whole, Reset):
            return whole
        self._first = whole if self._first is None else self._first
        if self._command is None:
            return whole
        # The command's own, as far as can be told: what others leave waiting is not its cost.
        usage = self._command.usage
        dirtied = usage.ru_oublock * SECTOR if usage else math.inf
        waiting = min(_dirty_bytes(self._host) - self._dirty_before, dirtied)
        if waiting <= max(
            _SHARE * (whole - self._first) * SECTOR, min(_BACKGROUND_BYTES, dirtied / 2)
        ):
            return whole
        return Incomplete(whole, _CACHED if usage else _NOT_YET_WRITTEN)


def _written(partitions: list[Path]) -> int | None:
    try:
        rows = [(read_text(each / "stat") or "").split() for each in partitions]
        return sum(int(row[WRITE_SECTORS]) for row in rows)
    except (IndexError, ValueError):
        return None


def _dirty_bytes(host: Host) -> int:
    """The bytes of the machine's page cache that are dirty or being written."""
    lines = map(str.split, (read_text(host.proc / "meminfo") or "").splitlines())
    sizes = (line[1] for line in lines if line[1:] and line[0] in ("Dirty:", "Writeback:"))
    return sum(int(size) << 10 for size in sizes if size.isdecimal())
