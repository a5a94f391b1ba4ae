"""The rules of measurement for one batch: baselines, wraps, resets and multiplexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import index as as_integer
from typing import Any

from pmuctl._account.tick import CAUGHT_UP, NO_BASELINE, RESET, STARVED, UNSAFE_GAP, Sums
from pmuctl._api.events import Event
from pmuctl._api.readings import Missing
from pmuctl._open.batch import Opening, Snapshot

# Far past any real counter, and still within a float's range after scaling.
_TOO_LARGE = 1 << 256
_LATE_START = Missing("its first reading came after the start")


class Ledger:
    """Turns a batch's snapshots into additions to the rows. `blame` words a breach of contract."""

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
        self._opening: Opening | None = None
        #: Each counter's last good reading, with its enabled and running times.
        self._last: list[tuple[int, int, int] | None] = [None] * len(events)
        #: Each gauge's reading in this interval.
        self._levels: dict[int, int] = {}
        self._levels_at = self._read_at = 0
        #: The events whose latest reading failed.
        self.failing: dict[int, Missing] = {}
        #: Those that were failing when an interval ended.
        self._behind: dict[int, Missing] = {}
        self._from_zero = False

    def restart(self, now_ns: int) -> None:
        """Forgets every baseline, as counting is switched on."""
        self._last = [None] * len(self._events)
        self._levels.clear()
        self._behind.clear()
        self._levels_at = now_ns

    def count_from_zero(self) -> None:
        """Takes 0 as every counter's baseline, which makes the next change a lifetime total."""
        self._from_zero = True

    def fail(self, why: Missing) -> None:
        """Notes that the batch gave no snapshot. Events that never opened keep their own reason."""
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
            self._opening, self._last = opening, [None] * len(self._events)
        try:
            groups = _split(readings, len(opening.positions), now)
        except (TypeError, ValueError) as error:
            self.fail(self._blame(str(error)))
            return
        self._read_at = now
        self.failing = dict(opening.failed)
        start = 0
        for values, enabled, running in groups:
            positions = opening.positions[start : start + len(values)]
            start += len(values)
            for at, value in zip(positions, values, strict=True):
                self._post_one(at, value, enabled, running, sums)

    def _post_one(self, at: int, value: Any, enabled: int, running: int, sums: Sums | None) -> None:
        if type(value) is not int or not -_TOO_LARGE < value < _TOO_LARGE:
            value = self._vet(value)
            if isinstance(value, Missing):
                self.failing[at] = value
                return
        if at in self._gauges:
            self._levels[at] = value
            return
        last = self._last[at] or ((0, 0, 0) if self._from_zero else None)
        self._last[at] = value, enabled, running
        if sums is None:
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
        change, enabled, running = value - last[0], enabled - last[1], running - last[2]
        event = self._events[at]
        if event.wraps_at:
            if -event.wraps_at <= change < 0:
                change += event.wraps_at
            if event.max_gap and enabled > event.max_gap * 1e9 and not self._from_zero:
                sums.lost[row] = UNSAFE_GAP
        if change < 0 or enabled < 0 or running < 0:
            sums.lost[row] = RESET
            return
        if not running and not change:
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
        if self._levels:
            span = max(self._read_at - self._levels_at, 1)
            self._levels_at = self._read_at
            for at, level in self._levels.items():
                if at not in self.failing:
                    row = self.rows[at]
                    sums.raws[row] += level
                    sums.enabled[row] += span
                    sums.running[row] += span
            self._levels.clear()
        if self.failing:
            self.note_behind()
            for at, why in self.failing.items():
                sums.missing[self.rows[at]] = why

    def note_behind(self) -> None:
        self._behind.update(self.failing)


def _split(readings: list[Any], expected: int, now: int) -> list[tuple[Sequence[Any], int, int]]:
    """What `read` gave, as groups. Lone values were enabled and running until `now`."""
    groups: list[tuple[Sequence[Any], int, int]] = []
    if tuple not in map(type, readings):
        groups.append((readings, now, now))
    else:
        for item in readings:
            if type(item) is not tuple:
                groups.append(((item,), now, now))
            elif len(item) == 3 and type(item[1]) is type(item[2]) is int:
                groups.append(item)
            else:
                raise TypeError("it gave a tuple that is not (values, enabled, running)")
    given = sum(len(group[0]) for group in groups)
    if given != expected:
        raise ValueError(f"it gave {given} values for {expected} events")
    return groups
