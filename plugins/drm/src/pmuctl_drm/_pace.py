"""Rejects a busy counter that rises faster than its engines can run."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl import Missing, Reset

# The GPU's clock is not ours, and clients are not read at one instant.
_DRIFT, _JITTER_SECONDS = 1.02, 0.01
_PATIENCE_NS = 2 * 10**9


class Limit(NamedTuple):
    #: What all the engines together can have gained since the last reading, and in a second.
    since_last: float
    per_second: float
    words: str


class Pace:
    """Many drivers add a job's time only when it ends, so up to a second of idle time is carried
    forward, and a counter that is up to a second ahead waits for the clock to catch up."""

    def __init__(self, value: int, at: int, ticks: int | None) -> None:
        #: The last reading, when it began, and the GPU's clock then.
        self.value, self.at, self.ticks = value, at, ticks
        self._credit = 0.0
        self._ahead_since: int | None = None

    def vet(self, value: int, limit: Limit, at: int, ticks: int | None) -> int | Missing | Reset:
        most = max(limit.since_last, limit.per_second)
        credit = min(self._credit + limit.since_last * _DRIFT, most * _DRIFT) - (value - self.value)
        self.value, self.at, self.ticks, self._credit = value, at, ticks, credit
        if credit >= -_JITTER_SECONDS * limit.per_second:
            self._ahead_since = None
            return value
        why = Missing(f"it rose faster than is possible for {limit.words}")
        since = self._ahead_since = at if self._ahead_since is None else self._ahead_since
        if credit >= -limit.per_second and at - since < _PATIENCE_NS:
            return why
        self._credit, self._ahead_since = 0, None
        return Reset(value, why)
