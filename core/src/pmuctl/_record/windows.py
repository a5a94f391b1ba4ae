"""Works the windows out for recordings of pmuctl 0.1, which have only each source's own times."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import IDLE, Tick
from pmuctl._results.view import TOLERANCE


class Windows:
    """For one run."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._has_sums = any(row.counters > 1 for row in rows)
        #: By row: the time since its last number that the next will also cover.
        self._carried: dict[int, int] = {}

    def add_to(self, tick: Tick) -> Tick:
        duration, enabled = tick.duration_ns, tick.enabled
        windows = [duration] * len(self._rows)
        alike = enabled and all(_is_near(time, duration) for time in set(enabled))
        if alike and not (self._carried or tick.partial or self._has_sums):
            return tick._replace(windows=windows)
        for number, (row, raw) in enumerate(zip(self._rows, tick.raws, strict=True)):
            if row.kind != "counter":
                continue
            windows[number] += self._carried.pop(number, 0)
            if raw is None or (isinstance(raw, Missing) and raw != IDLE):
                if number not in tick.lost:
                    self._carried[number] = windows[number]
            elif not row.per_cpu and enabled[number]:  # the kernel's times are those of threads
                windows[number] = _own(enabled[number] // max(row.counters, 1), duration)
        return tick._replace(windows=windows)


def rounded(total: Tick) -> Tick:
    return total._replace(windows=[_own(window, total.duration_ns) for window in total.windows])


def _is_near(window: int, duration: int) -> bool:
    return abs(window - duration) <= TOLERANCE * duration


def _own(window: int, duration: int) -> int:
    """A source's time was noted only after its read, so a small difference means nothing."""
    return duration if _is_near(window, duration) else window
