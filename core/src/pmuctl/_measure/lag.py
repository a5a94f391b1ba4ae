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

    @property
    def age_ns(self) -> int:
        return max(self.opening_ns, self.closing_ns)


def worst(lags: Iterable[Lag]) -> Lag:
    return Lag._make(map(max, zip(*lags, strict=True)))


def worst_by_row(tables: Iterable[Mapping[int, Lag]]) -> dict[int, Lag]:
    joined: dict[int, Lag] = {}
    for table in tables:
        for row, lag in table.items():
            joined[row] = worst((joined.get(row, lag), lag))
    return joined
