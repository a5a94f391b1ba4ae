"""The rules of measurement for one batch: baselines, wraps, resets and multiplexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import index as as_integer
from operator import sub
from typing import Any

from pmuctl._api.events import Event
from pmuctl._api.readings import Missing
from pmuctl._measure.batch import Opening, Snapshot
from pmuctl._measure.tick import (
    CAUGHT_UP,
    NO_BASELINE,
    RESET,
    STARVED,
    UNSAFE_GAP,
    Rows,
    Sums,
    as_slice,
)

# Far past any real counter, and still within a float's range after scaling.
_TOO_LARGE = 1 << 256
_LATE_START = Missing("its first reading came after the start")

#: Values that were read together, and the times for which they were enabled and running.
_Group = tuple[Sequence[Any], int, int]


class Ledger:
    """Turns a batch's snapshots into additions to the rows. `blame` words a breach of contract.

    `_post_one` states the rules. While a batch is all gauges or all counters and nothing is amiss,
    which is nearly always, `_post_steady` has the same effect a whole group at a time.
    """

    def __init__(
        self,
        events: Sequence[Event],
        rows: Sequence[int],
        blame: Callable[[str], Missing],
        *,
        scale: bool = True,
    ) -> None:
        self._events = events
        self.rows = rows
        self._blame = blame
        self._scale = scale
        self._gauges = {at for at, event in enumerate(events) if event.kind == "gauge"}
        self._uniform = len(self._gauges) == len(events) or not (
            self._gauges or any(event.wraps_at for event in events)
        )
        self._opening: Opening | None = None
        #: Each event's last good reading, with its enabled and running times.
        self._last: list[tuple[int, int, int] | None] = [None] * len(events)
        #: What each counter has lost to wrapping.
        self._wrapped: dict[int, int] = {}
        #: While all is steady: the last snapshot, which is newer than `_last`, and its rows.
        self._steady: list[_Group] = []
        self._steady_rows: list[Rows] = []
        #: Whether the gauges were read in this interval.
        self._levels_are_new = False
        self._levels_at = self.read_at = 0
        #: The events whose latest reading failed.
        self.failing: dict[int, Missing] = {}
        #: Those that were failing when an interval ended.
        self._behind: dict[int, Missing] = {}

    def restart(self, now_ns: int) -> None:
        """Forgets every baseline, as counting is switched on."""
        self._last, self._steady = [None] * len(self._events), []
        self._levels_are_new = False
        self._behind.clear()
        self._levels_at = now_ns

    def fail(self, why: Missing) -> None:
        """Notes that the batch gave no snapshot. Events that never opened keep their own reason."""
        self._unfold()
        self.failing = dict.fromkeys(range(len(self._events)), why)
        if self._opening is not None:
            self.failing.update(self._opening.failed)

    def post(self, snapshot: Snapshot, sums: Sums | None) -> None:
        """Adds the changes since the last snapshot to `sums`; with None, only takes baselines."""
        now, opening, readings = snapshot
        if opening is None or isinstance(readings, Missing):
            self.fail(readings)
            return
        if opening is not self._opening:
            # A new handle's counters owe nothing to the old one's.
            self._opening, self._last, self._steady = opening, [None] * len(self._events), []
            self._wrapped.clear()
        try:
            groups = _split(readings, len(opening.positions), now)
        except (TypeError, ValueError) as error:
            self.fail(self._blame(str(error)))
            return
        self.read_at, self._levels_are_new = now, bool(self._gauges)
        if self._steady and sums is not None and self._post_steady(groups, sums):
            return

        self._unfold()
        self.failing = dict(opening.failed)
        places = _places(opening, groups)
        for (values, enabled, running), positions in zip(groups, places, strict=True):
            for at, value in zip(positions, values, strict=True):
                self._post_one(at, value, enabled, running, sums)
        if self._uniform and self.failing == opening.failed and all(map(_is_sound, groups)):
            self._steady = groups
            self._steady_rows = [as_slice([self.rows[at] for at in each]) for each in places]

    def _post_steady(self, groups: list[_Group], sums: Sums) -> bool:
        """Posts all of the snapshot, or else nothing."""
        if len(groups) != len(self._steady):
            return False
        additions = []
        for group, last, rows in zip(groups, self._steady, self._steady_rows, strict=False):
            if len(group[0]) != len(last[0]) or (self._gauges and not _is_sound(group)):
                return False
            if not self._gauges:
                changes, time = _rises(group[0], last[0]), group[1] - last[1]
                if changes is None or time <= 0 or time != group[2] - last[2]:
                    return False
                additions.append((rows, changes, time))
        for addition in additions:
            sums.add(*addition)
        self._steady = groups
        return True

    def _unfold(self) -> None:
        """Leaves the steady state."""
        if self._steady:
            assert self._opening is not None
            readings = ((value, each[1], each[2]) for each in self._steady for value in each[0])
            for at, reading in zip(self._opening.positions, readings, strict=True):
                self._last[at] = reading
            self._steady = []

    def _post_one(self, at: int, value: Any, enabled: int, running: int, sums: Sums | None) -> None:
        if type(value) is not int or not -_TOO_LARGE < value < _TOO_LARGE:
            value = self._vet(value)
            if isinstance(value, Missing):
                self.failing[at] = value
                return
        last, self._last[at] = self._last[at], (value, enabled, running)
        if sums is None or at in self._gauges:
            return
        row = self.rows[at]
        if last is None:
            why = self._behind.pop(at, None)
            sums.lost[row] = (
                Missing(f"{NO_BASELINE}: {why.reason}", why.remedy) if why else _LATE_START
            )
            return
        if self._behind.pop(at, None):
            sums.stretched[row] = CAUGHT_UP
        timed = enabled != self.read_at  # by its source, not by our clock
        change, enabled, running = value - last[0], enabled - last[1], running - last[2]
        event = self._events[at]
        if event.wraps_at:
            if -event.wraps_at <= change < 0:
                change += event.wraps_at
                self._wrapped[at] = self._wrapped.get(at, 0) + event.wraps_at
            if event.max_gap and enabled > event.max_gap * 1e9:
                sums.lost[row] = UNSAFE_GAP
        if change < 0 or enabled < 0 or running < 0:
            sums.lost[row] = RESET
            return
        if timed and not running and not change:
            sums.enabled[row] += enabled
            if enabled:
                sums.lost[row] = STARVED
            else:
                sums.idle.add(row)
            return
        if 0 < running < enabled and self._scale:
            change = (change * enabled + running // 2) // running
        sums.raws[row] += change
        sums.enabled[row] += enabled or 1
        sums.running[row] += running or 1

    def _vet(self, value: Any) -> int | Missing:
        if isinstance(value, Missing):
            return value
        try:
            number = as_integer(value)
        except TypeError:
            return self._blame(f"it gave a {type(value).__name__}, not an integer or Missing")
        return number if abs(number) < _TOO_LARGE else self._blame("it gave over 256 bits")

    def settle(self, sums: Sums) -> None:
        """Ends an interval: adds the gauges, and the reasons for what has no reading."""
        if self._levels_are_new:
            span = max(self.read_at - self._levels_at, 1)
            self._levels_at, self._levels_are_new = self.read_at, False
            for group, rows in zip(self._steady, self._steady_rows, strict=False):
                sums.add(rows, group[0], span)
            for at in () if self._steady else self._gauges:
                if at not in self.failing and (last := self._last[at]):
                    sums.add((self.rows[at],), last[:1], span)
        if self.failing:
            self.note_behind()
            for at, why in self.failing.items():
                sums.missing[self.rows[at]] = why

    def note_behind(self) -> None:
        self._behind.update(self.failing)

    def present(self) -> list[int | Missing | None]:
        """Each event's latest reading, as if it had never wrapped while it was watched."""
        self._unfold()
        return [
            self.failing.get(at) or (last and last[0] + self._wrapped.get(at, 0))
            for at, last in enumerate(self._last)
        ]


def _is_sound(group: _Group) -> bool:
    """Whether it holds only plain integers of a sane size."""
    values = group[0]
    return set(map(type, values)) == {int} and -_TOO_LARGE < min(values) <= max(values) < _TOO_LARGE


def _rises(values: Sequence[Any], last: Sequence[int]) -> list[int] | None:
    """The changes, if all are integers of a sane size and none is negative."""
    try:
        changes = list(map(sub, values, last))
        total = sum(changes)
    except Exception:  # Missing, or whatever else a plugin gave
        return None
    return changes if type(total) is int and total < _TOO_LARGE and min(changes) >= 0 else None


def _places(opening: Opening, groups: list[_Group]) -> list[list[int]]:
    """For each group, its events' places in the batch."""
    positions = iter(opening.positions)
    return [[next(positions) for _ in group[0]] for group in groups]


def _split(readings: list[Any], expected: int, now: int) -> list[_Group]:
    """What `read` gave, as groups. Lone values were enabled and running until `now`."""
    if tuple not in map(type, readings):
        groups: list[_Group] = [(readings, now, now)]
        given = len(readings)
    else:
        groups, given = [], 0
        for item in readings:
            if type(item) is not tuple:
                groups.append(((item,), now, now))
            elif len(item) == 3 and type(item[1]) is type(item[2]) is int:
                groups.append((tuple(item[0]), item[1], item[2]))
            else:
                raise TypeError("it gave a tuple that is not (values, enabled, running)")
            given += len(groups[-1][0])
    if given != expected:
        raise ValueError(f"it gave {given} values for {expected} events")
    return groups
