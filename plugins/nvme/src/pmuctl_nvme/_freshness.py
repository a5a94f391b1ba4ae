"""Tells from a log's readings whether the drive keeps it fresh.

The OCP Datacenter NVMe SSD specification lets a drive refresh its SMART and OCP logs only every ten
minutes. The kernel's own count of the drive's traffic is the witness.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pmuctl import read_text
from pmuctl_nvme._admin import ALL_NAMESPACES, number
from pmuctl_nvme._sysfs import Controller

LONGEST_LAG = 600.0
_DATA_UNIT = 512_000
#: Less traffic than this, left out of a log, may be in a buffer or lost in rounding.
_NOTABLE = 1 << 20
#: A change is prompt if it came within so many seconds; sooner, for a log that once fell behind.
_PROMPT, _PROMPT_IF_STALE = 1.25, 0.25
#: Two prompt changes within so many seconds cannot both be a late refresh.
_CLOSE_TOGETHER = 60.0


class Traffic(NamedTuple):
    """In bytes."""

    read: int
    written: int


class KernelTraffic:
    """What the kernel has moved through a controller, or through one of its namespaces."""

    def __init__(self, controller: Controller, nsid: int) -> None:
        folders = [ns.folder for ns in controller.namespaces() if nsid in (ns.nsid, ALL_NAMESPACES)]
        is_counted = all(read_text(folder / "queue/iostats") != "0" for folder in folders)
        self._files = [f"{folder}/stat" for folder in folders] if is_counted else []
        zeroing = (read_text(folder / "queue/write_zeroes_max_bytes") for folder in folders)
        #: The kernel counts Write Zeroes commands as writes, and the drive does not.
        self.may_overstate_writes = any(most not in (None, "0") for most in zeroing)

    def now(self) -> Traffic | None:
        read = written = 0
        for file in self._files:
            fields = (read_text(file) or "").split()[2:7:4]
            if len(fields) < 2 or not all(map(str.isdecimal, fields)):
                return None
            read, written = read + 512 * int(fields[0]), written + 512 * int(fields[1])
        return Traffic(read, written) if self._files else None


class Sighting(NamedTuple):
    """One read of a log, between two counts of the drive's traffic. Times are in seconds."""

    began: float
    ended: float
    data: bytes
    before: Traffic | None
    after: Traffic | None


def smart_traffic(data: bytes) -> Traffic:
    return Traffic(*(_DATA_UNIT * number(data, offset, 16) for offset in (32, 48)))


class Freshness:
    """For one log. `may_lag` is for OCP drives; any other is trusted until it falls behind."""

    #: The bytes of the log that traffic moves.
    _MOVED: slice

    def __init__(self, *, may_lag: bool, may_overstate_writes: bool) -> None:
        self.is_fresh = self.is_stale = False
        #: Whether its latest read made up for traffic from before a first one that was trusted.
        self.has_caught_up = False
        self._may_lag = may_lag
        self._trusts_first = not may_lag
        self._may_overstate_writes = may_overstate_writes
        self._first: Sighting | None = None
        #: The first sighting of the log as it is now.
        self._changed: Sighting | None = None
        #: When the log was last known to be as `_changed` has it, and when it was still older.
        self._same_at = self._older_at = -math.inf
        #: When it was last known to have nothing to add.
        self._quiet_at = -math.inf
        self._prompt_change_at: float | None = None

    def is_moved_by(self, earlier: Traffic | None, later: Traffic | None) -> bool:
        return any(self._owed(earlier, later))

    def note_quiet(self, now: float, traffic: Traffic) -> None:
        """The kernel's count was looked at, and the log was not."""
        if self._changed and not self.is_moved_by(self._changed.before, traffic):
            self._quiet_at = now

    def age(self, seen: Sighting) -> float | None:
        """Takes note of a read. Returns how old it may be; None if it is as good as fresh."""
        self.has_caught_up = False
        if self._first is None or self._changed is None:
            self._first = self._changed = seen
        elif seen.data[self._MOVED] != self._changed.data[self._MOVED]:
            self._note_change(seen)
            if self.is_stale and self._trusts_first and self._exceeds(self._first, seen):
                self.has_caught_up, self._first = True, seen
        elif self._stands_still(self._changed, seen):
            return self._behind(seen)
        self._same_at = seen.began
        if self.is_fresh:
            return None
        matches = self._matches(self._first, seen)
        if matches is False:
            self.is_stale = self._may_lag = True
        if not self._may_lag or (matches and not self.is_stale):
            return None
        return min(seen.ended - self._older_at, LONGEST_LAG)

    def _note_change(self, seen: Sighting) -> None:
        took = seen.ended - max(self._same_at, self._quiet_at)
        is_prompt = took <= (_PROMPT_IF_STALE if self.is_stale else _PROMPT)
        earlier, self._prompt_change_at = self._prompt_change_at, seen.ended if is_prompt else None
        if is_prompt and earlier is not None and seen.ended - earlier <= _CLOSE_TOGETHER:
            self.is_fresh, self.is_stale = True, False
        self._changed, self._older_at = seen, self._same_at

    def _stands_still(self, changed: Sighting, seen: Sighting) -> bool:
        """Whether an unchanged log leaves out enough traffic to be behind."""
        owed = self._owed(changed.after, seen.before)
        if seen.before is None or any(owed):
            self._prompt_change_at = None
        if self.is_fresh or max(owed) < _NOTABLE:
            return False
        # On a drive that promises no delay, writes alone are likelier to have been Write Zeroes.
        in_doubt = self._may_overstate_writes and owed.read < _NOTABLE and not self._may_lag
        self.is_stale = self.is_stale or not in_doubt
        self._may_lag = self._may_lag or self.is_stale
        return True

    def _behind(self, seen: Sighting) -> float:
        assert self._changed is not None
        self._same_at = seen.began
        return min(seen.ended - self._older_at, max(LONGEST_LAG, seen.ended - self._changed.began))

    def _owed(self, earlier: Traffic | None, later: Traffic | None) -> Traffic:
        """The traffic in between that must move the log."""
        if earlier is None or later is None:
            return Traffic(0, 0)
        return Traffic(max(later.read - earlier.read, 0), max(later.written - earlier.written, 0))

    def _matches(self, first: Sighting, seen: Sighting) -> bool | None:
        """Whether it rose by just the traffic in between, or by far less; None if neither."""
        return None

    def _exceeds(self, first: Sighting, seen: Sighting) -> bool:
        """Whether it rose by far more than the traffic in between."""
        return False


class SmartFreshness(Freshness):
    _MOVED = slice(32, 96)

    def age(self, seen: Sighting) -> float | None:
        # A virtual drive may count no traffic at all.
        return super().age(seen) if self._may_lag or any(seen.data[self._MOVED]) else None

    def _matches(self, first: Sighting, seen: Sighting) -> bool | None:
        if None in (first.before, first.after, seen.before, seen.after):
            return None
        least, most = self._owed(first.after, seen.before), self._owed(first.before, seen.after)
        totals = smart_traffic(seen.data)
        risen = self._owed(smart_traffic(first.data), totals)
        for way in (0,) if self._may_overstate_writes else (0, 1):
            if totals[way] and risen[way] < 0.95 * least[way] - _NOTABLE:
                return False
        within = (least[way] - _DATA_UNIT <= risen[way] <= most[way] + _DATA_UNIT for way in (0, 1))
        return (all(within) and any(risen) and any(least)) or None

    def _exceeds(self, first: Sighting, seen: Sighting) -> bool:
        risen = self._owed(smart_traffic(first.data), smart_traffic(seen.data))
        most = self._owed(first.before, seen.after)
        return any(risen[way] > 1.05 * most[way] + _NOTABLE for way in (0, 1))


class OcpFreshness(Freshness):
    _MOVED = slice(0, 32)

    def _owed(self, earlier: Traffic | None, later: Traffic | None) -> Traffic:
        # Reading blocks that were never written does not touch the media.
        return super()._owed(earlier, later)._replace(read=0)
