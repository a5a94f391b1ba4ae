"""Which tracks a table has, grouped by subject and device, and the figure that each shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

from pmuctl._formats.series_keys import SeriesKey, SeriesKeys
from pmuctl._formats.text import shown_unit
from pmuctl._formats.trace.packets import Packets
from pmuctl._formats.trace.tracks import FigureTrack, SliceTrack
from pmuctl._metrics.dimensions import dimension_of
from pmuctl._results.figure import Figure, lasting_notes
from pmuctl._results.physical import by_pmu, physical_devices
from pmuctl._results.quantities import is_time
from pmuctl._results.subjects import HEADINGS, ORDER, subject_of
from pmuctl._results.table import Table
from pmuctl._results.view import View

Getter: TypeAlias = Callable[[View], Figure | None]


class Layout:
    """A figure keeps its track from run to run."""

    def __init__(self, packets: Packets, root: int) -> None:
        self._packets, self._root = packets, root
        self._keys = SeriesKeys()
        self._groups: dict[tuple[str, str], int] = {}
        self._tracks: dict[tuple[str, str], FigureTrack] = {}
        #: Each one's description and unit, which a row that has yet to join does not know.
        self._legends: dict[tuple[str, str], tuple[str, str]] = {}

    def of(self, table: Table) -> Iterator[tuple[Getter, FigureTrack]]:
        devices = by_pmu(physical_devices(table.rows))
        for key in self._keys.of(table):
            if is_time(table, key.number):
                continue
            row, (get, unit) = table.rows[key.number], _drawn(table, key)
            known = key.name, key.device
            about = filter(None, (row.title, row.source, *map(str, lasting_notes(row))))
            self._legends[known] = "; ".join(about), shown_unit(unit, unicode=True)
            if known not in self._tracks:
                device = devices.get(row.pmu)
                self._tracks[known] = self._track(
                    key, device.subject if device else subject_of(row)
                )
            yield get, self._tracks[known]

    def close(self) -> None:
        for track in self._tracks.values():
            track.close()

    def _track(self, key: SeriesKey, subject: str) -> FigureTrack:
        packets, rank = self._packets, 2 * len(self._tracks)
        # In Perfetto's SQL and search, a track has no group beside it.
        name = f"{key.device} {key.name}".lstrip()
        group = partial(self._group, subject, key.device, rank)

        def counter() -> int:
            return packets.track(name, group(), rank, *self._legends[key.name, key.device])

        notes = SliceTrack(packets, lambda: packets.track(f"{name}: notes", group(), rank + 1))
        return FigureTrack(packets, counter, notes)

    def _group(self, subject: str, device: str, rank: int) -> int:
        if (subject, device) not in self._groups:
            self._groups[subject, device] = (
                self._packets.track(device, self._group(subject, "", 0), (1 << 30) + rank)
                if device
                else self._packets.track(HEADINGS[subject], self._root, ORDER.index(subject))
            )
        return self._groups[subject, device]


def _drawn(table: Table, key: SeriesKey) -> tuple[Getter, str]:
    """What grows with the length of an interval is drawn for each second."""
    number, metric, per_second = key.number, table.metric(key.number), f"{key.unit}/s"
    if key.statistic:
        return lambda view: view.statistic(number, key.statistic), key.unit
    if table.rows[number].kind == "counter":
        return lambda view: view.rate(number), per_second
    if metric and dimension_of(metric, table.events).degree == 1:
        rate = metric.per_second()
        return lambda view: view.evaluate(rate), per_second
    return lambda view: view.figure(number), key.unit
