"""Waits at the ends of a run for the sources that refresh their readings only now and then."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from pmuctl._api.readings import Lagging, Missing
from pmuctl._measure.batch import Batch, Snapshot
from pmuctl._measure.reader import Reader, Schedule, Sweep

#: The seconds between looks: at first, and at most.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0


class RefreshWait(NamedTuple):
    #: The most seconds at each end.
    limit: float
    #: Sleeps so many seconds, and says whether to give up.
    pause: Callable[[float], object]
    #: Is told the names of the PMUs that are waited for.
    announce: Callable[[list[str]], None]

    def baseline(self, reader: Reader) -> Sweep:
        """One taken after the refresh. What its sources left out before does not count then."""
        first = reader.baseline()
        if not (late := [each for each in first[1] if _lagging(each)]):
            return first
        self._refreshed(reader, late)
        since = {snapshot[0]: snapshot[1] for snapshot in late}
        now, snapshots, _ = reader.baseline()
        for snapshot in snapshots:
            for at in _lagging(snapshot) if snapshot[0] in since else ():
                snapshot[4][at] = _since(snapshot[4][at], since[snapshot[0]], snapshot[2])
        return now, snapshots, ()

    def complete(self, reader: Reader, last: Sweep) -> None:
        """Puts the refreshed readings into the last sweep, whose times stay those of the run."""
        late = list({each[0]: each for each in last[1]}.values())
        if late := [each for each in late if _lagging(each)]:
            self._refreshed(reader, late)

    def _refreshed(self, reader: Reader, snapshots: list[Snapshot]) -> None:
        """Replaces each lagging reading by the first that is newer than its snapshot."""
        waiting: dict[Batch, tuple[Snapshot, list[int]]] = {
            snapshot[0]: (snapshot, _lagging(snapshot)) for snapshot in snapshots
        }
        self.announce([batch.pmu.name for batch in waiting])
        end, pause = monotonic() + self.limit, _FIRST_PAUSE
        while waiting and (left := end - monotonic()) > 0 and not self.pause(min(pause, left)):
            pause = min(pause * 1.1, _LONGEST_PAUSE)
            for batch, _, ended, opening, readings in reader.read(Schedule(list(waiting)))[1]:
                (_, began, _, earlier_opening, kept), places = waiting[batch]
                if opening is not earlier_opening or batch.lost:
                    places.clear()
                elif isinstance(readings, list) and len(readings) == len(kept):
                    for at in places.copy():
                        new = _since(readings[at], began, ended)
                        if not (isinstance(new, Missing) or (isinstance(new, Lagging) and new.age)):
                            kept[at] = new
                            places.remove(at)
            waiting = {batch: each for batch, each in waiting.items() if each[1]}


def _lagging(snapshot: Snapshot) -> list[int]:
    """The places of the readings that may be old."""
    readings = snapshot[4] if isinstance(snapshot[4], list) else ()
    return [at for at, reading in enumerate(readings) if _is_old(reading)]


def _is_old(reading: object) -> bool:
    return (
        isinstance(reading, Lagging) and isinstance(reading.age, (int, float)) and reading.age > 0
    )


def _since(reading: Any, since_ns: int, read_ns: int) -> Any:
    """With no age if it was refreshed after `since_ns`."""
    is_newer = _is_old(reading) and reading.age * 1e9 <= read_ns - since_ns
    return reading._replace(age=0) if is_newer else reading
