"""Notices when output that was blocked has stretched a run or a phase."""

from __future__ import annotations

from collections.abc import Callable

from pmuctl._results.view import TOLERANCE

#: A write that takes less was not blocked.
_LEAST_NS = 5_000_000
#: Less than this in all is scheduling noise.
_LONG_NS = 100_000_000


class Blocks:
    """While a write is blocked, neither the target's end nor a mark is seen. Times are in ns."""

    def __init__(self, start_ns: int, has_ended: Callable[[], bool]) -> None:
        self._has_ended = has_ended
        self._start_ns = self._marked_ns = start_ns
        self._after_end_ns = self._latest_ns = self._latest_end_ns = 0

    def note(self, began_ns: int, now_ns: int) -> None:
        """An item was with the consumers for this time."""
        if (blocked_ns := now_ns - began_ns) > _LEAST_NS:
            if began_ns - self._latest_end_ns > _LEAST_NS:
                self._latest_ns = 0
            self._latest_ns += blocked_ns
            self._latest_end_ns = now_ns
            if self._has_ended():
                self._after_end_ns += blocked_ns

    def delayed_end(self, now_ns: int) -> bool:
        return _matters(self._after_end_ns, now_ns - self._start_ns)

    def delayed_mark(self, now_ns: int) -> bool:
        """For a mark that is taken now."""
        phase_ns, self._marked_ns = now_ns - self._marked_ns, now_ns
        blocked_ns, self._latest_ns = self._latest_ns, 0
        return now_ns - self._latest_end_ns < _LONG_NS and _matters(blocked_ns, phase_ns)


def _matters(blocked_ns: int, whole_ns: int) -> bool:
    return blocked_ns > max(_LONG_NS, TOLERANCE * whole_ns)
