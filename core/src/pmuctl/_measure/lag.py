"""How old the readings of a source may be, if it refreshes them only now and then."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Lag(NamedTuple):
    #: The greatest ages of the two readings that a change rests on. A gauge has only the second.
    opening_ns: int
    closing_ns: int
    #: Whether the source was seen to fall behind.
    stale: bool
    #: The longest time between its refreshes; 0 if that is unknown.
    period_ns: int = 0

    @property
    def age_ns(self) -> int:
        return max(self.opening_ns, self.closing_ns)

    def since(self, opening_ns: int) -> Lag:
        """For a change from a reading that was thought to be so old."""
        return self._replace(opening_ns=min(opening_ns, self.period_ns or opening_ns))


def worst(lags: Iterable[Lag]) -> Lag:
    return Lag._make(map(max, zip(*lags, strict=True)))


def worst_by_row(tables: Iterable[Mapping[int, Lag]]) -> dict[int, Lag]:
    joined: dict[int, Lag] = {}
    for table in tables:
        for row, lag in table.items():
            joined[row] = worst((joined.get(row, lag), lag))
    return joined
