"""A thread's counters on the kinds of core of a hybrid CPU, accounted for as one counter.

Each is enabled for all of the thread's time, and runs only while the thread is on its kind. Scaled
one by one, each would be scaled to the whole time. So their counts and their running times are
added first, and only what no kind counted is made up for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pmuctl._api.readings import Incomplete, Missing, Reset
from pmuctl._measure.account import Account
from pmuctl._measure.batch import Batch, Snapshot
from pmuctl._measure.tick import Sums
from pmuctl._measure.values import vetted
from pmuctl._resolve.events import merges_cores
from pmuctl._resolve.search import is_kind_of_core

#: The share of the time that a kind without a count may have had, before the total is partial.
_NEGLIGIBLE = 0.05
#: The kinds are read one after another, so their times may be off: by a share, or by so long.
_SKEW, _SKEW_NS = 0.01, 100_000


class _Part(NamedTuple):
    value: Any
    #: What its times gained since its last reading.
    enabled: int
    running: int


class MergedCoresAccount(Account):
    def __init__(self, batch: Batch, rows: Sequence[int], *, scale: bool) -> None:
        super().__init__(batch, rows, scale=scale)
        self._uniform = False
        merges: dict[int | None, list[int]] = {}
        for at, event in enumerate(batch.events):
            if merges_cores(event):
                merges.setdefault(event.merge, []).append(at)
        #: Each row's events. The first stands for all.
        self._merges = list(merges.values())
        self._merged = {at for each in self._merges for at in each}
        #: The enabled and running times of each event as it was read, and of each row's total.
        self._read_times: dict[int, tuple[int, int]] = {}
        self._total_times = {first: (0, 0) for first, *_ in self._merges}
        self._parts: dict[int, _Part] = {}

    def _add_one(self, at: int, value: Any, enabled: int, running: int, sums: Sums | None) -> None:
        if is_kind_of_core(self._events[at].pmu):
            before, self._read_times[at] = self._read_times.get(at, (0, 0)), (enabled, running)
            self._parts[at] = _Part(value, enabled - before[0], running - before[1])
        if at not in self._merged:
            super()._add_one(at, value, enabled, running, sums)

    def _add_readings(self, snapshot: Snapshot, sums: Sums | None) -> None:
        self._parts = {}
        super()._add_readings(snapshot, sums)
        for members in self._merges:
            if all(at in self._parts for at in members):
                self._add_total(members, sums)
            elif self._parts:
                self._fail_with_part(members)

    def _fail_with_part(self, members: list[int]) -> None:
        why = next(self.failing[at] for at in members if at in self.failing)
        self.failing.update(dict.fromkeys(members, why))

    def _add_total(self, members: list[int], sums: Sums | None) -> None:
        first, parts = members[0], [self._parts[at] for at in members]
        # The busiest part's two times are of one moment, however late the others were read.
        enabled = max(parts, key=lambda part: (part.running, part.enabled)).enabled
        running = sum(part.running for part in parts)
        if running and enabled - running <= min(_SKEW_NS, _SKEW * enabled):
            running = enabled
        earlier = self._total_times[first]
        times = self._total_times[first] = earlier[0] + enabled, earlier[1] + running
        total = self._total(members)
        if type(total) is int and 0 < running < enabled:
            why = self._unseen_kind(members, enabled)
            total = Incomplete(total, why) if why else total
        super()._add_one(first, total, *times, sums)
        if first in self.more_ns:  # a row's window is the mean of its events'
            self.more_ns.update(dict.fromkeys(members, self.more_ns[first]))

    def _total(self, members: list[int]) -> Any:
        total, flaw = 0, None
        for at in members:
            given, _, running = self._parts[at]
            if isinstance(value := vetted(given, self._events[at], self._batch.blame), Missing):
                return value
            # A kind that did not run is given as a `Reset`, only to say so. It adds nothing.
            if isinstance(given, Incomplete) or (isinstance(given, Reset) and running):
                flaw = given
            total += value
        return total if flaw is None else flaw._replace(value=total)

    def _unseen_kind(self, members: list[int], enabled: int) -> Missing | None:
        """Why the total is partial, if the thread may have been on a kind that counted nothing."""
        longest: dict[str, int] = {}
        for at, part in self._parts.items():
            kind = self._events[at].pmu.name
            longest[kind] = max(longest.get(kind, 0), part.running)
        for kind in (self._events[at].pmu.name for at in members if not self._parts[at].running):
            unexplained = enabled - (sum(longest.values()) - longest[kind])
            if unexplained > max(_SKEW_NS, _NEGLIGIBLE * enabled):
                return Missing(
                    f"it had no turn on the counters of {kind}, where the task may have run",
                    "count fewer events at once",
                )
        return None
