"""The recent past of each row, as sparklines."""

from __future__ import annotations

from collections import deque

from pmuctl._live.readings import Device, Reading, Snapshot

LONGEST = 120
_BARS = {True: "▁▂▃▄▅▆▇█", False: "_.,-=+*#"}


def figure_of(reading: Reading) -> float | None:
    return reading.rate if reading.kind == "counter" else reading.value


class History:
    def __init__(self) -> None:
        self._rows: dict[object, dict[object, deque[float | None]]] = {}

    def add(self, snapshot: Snapshot) -> None:
        """A device's past is kept for as long as it is in the snapshots, also as gone."""
        self._rows = {device.key: self._rows.get(device.key, {}) for device in snapshot.devices}
        for device in snapshot.devices:
            rows = self._rows[device.key]
            figures = {_key(reading): figure_of(reading) for reading in device.readings}
            for key in figures.keys() | rows.keys():
                rows.setdefault(key, deque(maxlen=LONGEST)).append(figures.get(key))

    def sparkline(self, device: Device, reading: Reading, width: int, *, unicode: bool) -> str:
        """The newest is on the right, and a gap is blank. Gauges span their range; others start
        at zero."""
        figures = list(self._rows[device.key][_key(reading)])[-width:]
        known = [figure for figure in figures if figure is not None]
        low, high = min(known, default=0), max(known, default=0)
        if reading.kind != "gauge":
            low = min(low, 0)
        bars = _BARS[unicode]

        def bar(figure: float) -> str:
            if figure == low:
                return bars[0]
            return bars[max(round((figure - low) / (high - low) * (len(bars) - 1)), 1)]

        return "".join(" " if figure is None else bar(figure) for figure in figures).rjust(width)


def _key(reading: Reading) -> object:
    return reading.name, reading.variant, reading.kind
