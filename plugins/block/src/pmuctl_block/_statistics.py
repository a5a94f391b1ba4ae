"""Reads a disk's `stat` file: one `pread` for all of its events."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from pmuctl import DeviceLost, Missing
from pmuctl_block._disks import Disk

_FEWEST_FIELDS = 11
_GARBLED = Missing("the disk's statistics are not a row of numbers")
_TOO_OLD = Missing("this kernel's disk statistics lack the field", unsupported=True)


def open_statistics(
    disk: Disk, fields: Sequence[int], cleanup: ExitStack
) -> Callable[[], list[int | Missing] | Missing] | Missing:
    if missing := disk.why_uncounted():
        return missing
    descriptor = os.open(disk.folder / "stat", os.O_RDONLY)
    cleanup.callback(os.close, descriptor)

    def read() -> list[int | Missing] | Missing:
        if disk.is_gone():
            raise DeviceLost("the disk was removed")
        row = os.pread(descriptor, 1024, 0).split()
        if len(row) < _FEWEST_FIELDS:
            return _GARBLED
        try:
            return [int(row[field - 1]) if field <= len(row) else _TOO_OLD for field in fields]
        except ValueError:
            return _GARBLED

    return read
