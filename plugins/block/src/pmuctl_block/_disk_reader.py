"""Chooses how a disk's events are read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from pmuctl import Missing
from pmuctl_block._disks import Disk
from pmuctl_block._statistics import Reader, Statistics


def open_statistics(disk: Disk, fields: Sequence[int], cleanup: ExitStack) -> Reader | Missing:
    if missing := disk.why_uncounted():
        return missing
    statistics = Statistics(disk, cleanup)
    if disk.is_multipath:
        from pmuctl_block._multipath import OF_PATHS, Multipath

        if any(field in OF_PATHS for field in fields):
            return Multipath(disk, statistics, fields, cleanup).read
    return lambda: statistics.update() or statistics.values(fields)
