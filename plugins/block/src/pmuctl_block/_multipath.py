"""An NVMe multipath disk. The kernel counts its flushes as reads, and is right on its paths.

So requests and their times are added up over the paths. Bytes and busy time are the disk's own,
which outlast any path, and do not count twice the time in which two paths are busy.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from pmuctl import DeviceLost, Missing
from pmuctl_block._disks import Disk
from pmuctl_block._fields import DISCARDS, FLUSHES, READ_TIME, READS, WRAP, WRITE_TIME, WRITES, gain
from pmuctl_block._statistics import Statistics, Values, marked

OF_PATHS = (READS, READ_TIME, WRITES, WRITE_TIME, FLUSHES)

_REQUESTS = (READS, WRITES, DISCARDS, FLUSHES)
#: The disk counts a request before its path does, and may be ahead by so many.
_MOST_AHEAD = 1024
_NO_PATH = Missing(
    "the kernel counts this disk's flushes as reads, and sysfs shows no path that tells them apart"
)
_PATH_LEFT = Missing("one of the disk's paths went away, with its latest counts")


class _Path(NamedTuple):
    statistics: Statistics
    cleanup: ExitStack


class Multipath:
    def __init__(
        self, disk: Disk, whole: Statistics, fields: Sequence[int], cleanup: ExitStack
    ) -> None:
        self._disk, self._whole, self._fields = disk, whole, fields
        self._paths: dict[str, _Path] = {}
        self._sums = dict.fromkeys(OF_PATHS, 0)
        self._has_had_path = self._must_look = self._lost_path = False
        self._why_false: dict[int, Missing] = {}
        #: The disk's row just after the paths were read. They must gain all that it gains.
        self._after: list[int] = []
        cleanup.callback(self._close)

    def _close(self) -> None:
        for path in self._paths.values():
            path.cleanup.close()

    def read(self) -> Values | Missing:
        whole = self._whole
        earlier = whole.row
        if missing := whole.update():
            return missing
        own = whole.values(self._fields)
        has_moved = whole.row != earlier
        least = sum(max(new - old, 0) for old, new in _requests(self._after, whole.row))
        requests, lacking = self._add_paths(look=has_moved)
        # A path may also come and go between two readings.
        if (self._lost_path and has_moved) or (
            least > requests + _MOST_AHEAD and READS not in lacking
        ):
            self._why_false.update(dict.fromkeys(OF_PATHS, _PATH_LEFT))
        self._lost_path = False
        for at, field in enumerate(self._fields):
            if field in lacking and field in OF_PATHS:
                own[at] = lacking[field]
            elif field in OF_PATHS:
                own[at] = marked(self._sums[field], field, self._why_false)
        self._why_false = {field: why for field, why in self._why_false.items() if field in lacking}
        if has_moved:
            self._after = whole.peek()
        return own

    def _add_paths(self, *, look: bool) -> tuple[int, dict[int, Missing]]:
        """Returns how many requests they gained, and why fields have no sum."""
        lacking: dict[int, Missing] = {}
        requests = sum(self._add(name, lacking) for name in list(self._paths))
        if look or self._must_look or not self._paths:
            self._must_look = False
            for disk in self._disk.paths():
                if disk.name not in self._paths and self._open(disk, lacking):
                    requests += self._add(disk.name, lacking)
        self._has_had_path = self._has_had_path or bool(self._paths)
        return requests, lacking if self._has_had_path else dict.fromkeys(OF_PATHS, _NO_PATH)

    def _open(self, disk: Disk, lacking: dict[int, Missing]) -> bool:
        with ExitStack() as cleanup:
            try:
                self._paths[disk.name] = _Path(Statistics(disk, cleanup), cleanup.pop_all())
            except DeviceLost:
                self._lost_path = True
            except OSError as error:
                self._must_look = True
                lacking.update(_unreadable(disk.name, error))
        return disk.name in self._paths

    def _add(self, name: str, lacking: dict[int, Missing]) -> int:
        path = self._paths[name].statistics
        earlier = path.row
        try:
            missing = path.update()
        except DeviceLost:
            self._paths.pop(name).cleanup.close()
            self._lost_path = self._must_look = True
            return 0
        except OSError as error:
            lacking.update(_unreadable(name, error))
            return 0
        lacking.update(dict.fromkeys(OF_PATHS, missing) if missing else path.lacking)
        if missing:
            return 0
        self._why_false.update(path.why_false)
        earlier = earlier or [0] * len(path.row)  # a new path has counted from 0
        for field in OF_PATHS:
            if field < len(path.row) and field not in path.why_false:
                self._sums[field] += gain(earlier, path.row, field)
        return sum((new - old) % WRAP for old, new in _requests(earlier, path.row))


def _requests(old: Sequence[int], new: Sequence[int]) -> list[tuple[int, int]]:
    return [(old[field], new[field]) for field in _REQUESTS if field < min(len(old), len(new))]


def _unreadable(name: str, error: OSError) -> dict[int, Missing]:
    return dict.fromkeys(OF_PATHS, Missing(f"the path {name} could not be read ({error.strerror})"))
