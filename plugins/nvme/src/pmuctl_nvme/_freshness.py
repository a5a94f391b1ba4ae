"""Tells from a log's readings whether the drive keeps it fresh.

The OCP Datacenter NVMe SSD specification lets a drive refresh its SMART and OCP logs only every ten
minutes. So each log is compared with the kernel's own count of the drive's traffic.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pmuctl import read_text
from pmuctl_nvme._admin import ALL_NAMESPACES, number
from pmuctl_nvme._pages import DATA_UNIT
from pmuctl_nvme._sysfs import Controller

LONGEST_LAG = 600.0
#: Less traffic than this, left out of a log, may be in a buffer or lost in rounding.
_NOTABLE = 1 << 20
#: What a drive may hold back from its media for a moment.
_BUFFERED = 32 << 20
#: A change is prompt if it came within so many seconds; sooner, for a log that once fell behind.
_PROMPT, _PROMPT_IF_STALE = 1.25, 0.25
#: Two prompt changes within so many seconds cannot both be a late refresh.
_CLOSE_TOGETHER = 60.0


class Traffic(NamedTuple):
    """In bytes."""

    read: int
    written: int


_NO_TRAFFIC = Traffic(0, 0)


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
    return Traffic(*(DATA_UNIT * number(data, offset, 16) for offset in (32, 48)))


class Age(NamedTuple):
    """What is known of a read that may be old. The first three are as for `Lagging`."""

    seconds: float
    stale: bool
    period: float | None
    #: Whether the log lacks traffic that the kernel counted. If the log is not stale, the cause
    #: may be Write Zeroes commands, so only its traffic counters are in doubt.
    leaves_traffic_out: bool


class Freshness:
    """For one log. `may_lag` is for OCP drives; any other is trusted until it falls behind."""

    #: The bytes of the log that traffic moves.
    _MOVED: slice

    def __init__(self, *, may_lag: bool, may_overstate_writes: bool, is_shared: bool) -> None:
        """`is_shared`: the log may count traffic that comes through another controller."""
        self.is_fresh = self._is_stale = False
        #: Whether the latest read added traffic from before the first read, which was trusted.
        self.has_caught_up = False
        self._may_lag, self._trusts_first = may_lag, not may_lag
        self._may_overstate_writes, self._is_shared = may_overstate_writes, is_shared
        #: The first sighting, the first of the log as it is now, and the last that was a reading.
        self._first: Sighting | None = None
        self._changed: Sighting | None = None
        self._reading: Sighting | None = None
        #: When the log was last known to be as `_changed` has it, and when it was still older.
        self._same_at = self._older_at = -math.inf
        #: When it was last known to have nothing to add, and first known to leave traffic out.
        self._quiet_at, self._owing_at = -math.inf, math.inf
        self._prompt_change_at: float | None = None
        self._period = math.inf

    def is_moved_by(self, earlier: Traffic | None, later: Traffic | None) -> bool:
        return any(self._owed(earlier, later))

    def note_quiet(self, now: float, traffic: Traffic) -> None:
        """Records a check of the kernel's count that was made without reading the log."""
        if self._changed and not self.is_moved_by(self._changed.before, traffic):
            self._quiet_at = now

    def age(self, seen: Sighting, *, is_reading: bool) -> Age | None:
        """Records a read, and returns how old its data may be, or None if it counts as fresh."""
        first, changed, last = self._first or seen, self._changed or seen, self._reading or seen
        self._first, self._changed = first, changed
        self._reading = seen if is_reading else self._reading
        self.has_caught_up = False
        if seen.data[self._MOVED] != changed.data[self._MOVED]:
            self._note_change(seen)
            if self._is_stale and self._trusts_first and self._exceeds(first, seen, 1.05):
                self.has_caught_up, self._first = True, seen
            left_out = self._shortfall(last, seen)
        else:
            left_out = self._standstill(first, changed, seen)
            left_out = left_out if any(left_out) else self._shortfall(last, seen)
        self._same_at = seen.began
        promises = self.is_fresh or not self._may_lag
        may_be_zeroes = self._may_overstate_writes and promises and not left_out.read
        if any(left_out) and not may_be_zeroes:
            self.is_fresh, self._is_stale, self._may_lag = False, True, True
        if not any(left_out) and self._is_odd(first, last, seen):
            return Age(LONGEST_LAG, self._is_stale, None, False)
        if not any(left_out) and (
            (promises and not self._is_stale)
            or (self._matches(first, seen) and self._matches(last, seen, idle=True))
        ):
            return None
        longest = max(min(LONGEST_LAG, self._period), seen.ended - self._owing_at)
        period = self._period if self._period < LONGEST_LAG else None
        seconds = min(seen.ended - self._older_at, longest)
        return Age(seconds, self._is_stale, period, any(left_out))

    def _note_change(self, seen: Sighting) -> None:
        took = seen.ended - max(self._same_at, self._quiet_at)
        is_prompt = took <= (_PROMPT_IF_STALE if self._is_stale else _PROMPT)
        earlier, self._prompt_change_at = self._prompt_change_at, seen.ended if is_prompt else None
        if is_prompt and earlier is not None and seen.ended - earlier <= _CLOSE_TOGETHER:
            self.is_fresh, self._is_stale, self._period = True, False, math.inf
        elif self._is_stale:  # this refresh and the one before lie within that time
            self._period = min(self._period, seen.ended - self._older_at)
        self._changed, self._older_at, self._owing_at = seen, self._same_at, math.inf

    def _standstill(self, first: Sighting, changed: Sighting, seen: Sighting) -> Traffic:
        """The traffic that an unchanged log leaves out, where that is notable."""
        owed = self._owed(changed.after, seen.before)
        if seen.before is None or any(owed):
            self._prompt_change_at = None
        whole = self._owed(first.after, seen.before) if self.is_fresh else _NO_TRAFFIC
        owed = Traffic(
            *(n * (n >= max(_NOTABLE, all_ / 20)) for n, all_ in zip(owed, whole, strict=True))
        )
        if any(owed):
            self._owing_at = min(self._owing_at, seen.ended)
            if seen.began - self._owing_at > self._period:
                self._period = math.inf
        return owed

    def _owed(self, earlier: Traffic | None, later: Traffic | None) -> Traffic:
        """The traffic in between that must move the log."""
        if earlier is None or later is None:
            return _NO_TRAFFIC
        return Traffic(max(later.read - earlier.read, 0), max(later.written - earlier.written, 0))

    def _shortfall(self, earlier: Sighting, seen: Sighting) -> Traffic:
        """The traffic in between that it did not gain, where that is notable."""
        return _NO_TRAFFIC

    def _matches(self, earlier: Sighting, seen: Sighting, *, idle: bool = False) -> bool:
        """Whether it rose by the traffic in between, to 4%. `idle` allows for there being none."""
        return False

    def _exceeds(self, earlier: Sighting, seen: Sighting, factor: float) -> bool:
        """Whether it rose by so many times the traffic in between."""
        return False

    def _is_odd(self, first: Sighting, last: Sighting, seen: Sighting) -> bool:
        """Whether the change suggests a late refresh, without proving one."""
        return False


class SmartFreshness(Freshness):
    _MOVED = slice(32, 96)

    def age(self, seen: Sighting, *, is_reading: bool) -> Age | None:
        if not (self._may_lag or any(seen.data[self._MOVED])):
            return None  # a virtual drive may count no traffic at all
        return super().age(seen, is_reading=is_reading)

    def _risen(self, earlier: Sighting, seen: Sighting) -> Traffic:
        return self._owed(smart_traffic(earlier.data), smart_traffic(seen.data))

    def _shortfall(self, earlier: Sighting, seen: Sighting) -> Traffic:
        least, risen = self._owed(earlier.after, seen.before), self._risen(earlier, seen)
        shares, totals = (
            (0.95, 0.5 if self._may_overstate_writes else 0.95),
            smart_traffic(seen.data),
        )
        return Traffic(
            *(
                least[way] - risen[way]
                if totals[way] and risen[way] < shares[way] * least[way] - _NOTABLE
                else 0
                for way in (0, 1)
            )
        )

    def _matches(self, earlier: Sighting, seen: Sighting, *, idle: bool = False) -> bool:
        if None in (earlier.before, earlier.after, seen.before, seen.after):
            return False
        least, most = self._owed(earlier.after, seen.before), self._owed(earlier.before, seen.after)
        risen = self._risen(earlier, seen)
        within = (
            0.96 * least[way] - DATA_UNIT <= risen[way] <= 1.04 * most[way] + DATA_UNIT
            for way in (0, 1)
        )
        return all(within) and (idle or (any(risen) and any(least)))

    def _exceeds(self, earlier: Sighting, seen: Sighting, factor: float) -> bool:
        risen, most = self._risen(earlier, seen), self._owed(earlier.before, seen.after)
        return any(risen[way] > factor * most[way] + _NOTABLE for way in (0, 1))

    def _is_odd(self, first: Sighting, last: Sighting, seen: Sighting) -> bool:
        # The kernel does not count commands that a program passes through.
        is_used = max(self._owed(first.after, seen.before)) >= _NOTABLE
        is_explained = self._is_shared or self.is_fresh or not self._trusts_first
        return is_used and not is_explained and self._exceeds(first, seen, 2)


class OcpFreshness(Freshness):
    _MOVED = slice(0, 32)

    def _owed(self, earlier: Traffic | None, later: Traffic | None) -> Traffic:
        # Reading blocks that were never written does not touch the media.
        return super()._owed(earlier, later)._replace(read=0)

    def _is_odd(self, first: Sighting, last: Sighting, seen: Sighting) -> bool:
        # Only a drive that compresses writes less to its media than it is sent.
        written = self._owed(last.after, seen.before).written
        return number(seen.data, 0, 16) - number(last.data, 0, 16) < written / 2 - _BUFFERED
