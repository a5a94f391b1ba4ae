"""The recent past of each row, as sparklines."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from pmuctl._results.devices import Device, Line

LONGEST = 120
_BARS = {True: "▁▂▃▄▅▆▇█", False: "_.,-=+*#"}


class History:
    def __init__(self) -> None:
        self._rows: dict[object, dict[object, deque[float | None]]] = {}

    def add(self, devices: Sequence[Device]) -> None:
        """A device's past is kept for as long as it is among them, also as gone."""
        self._rows = {device.key: self._rows.get(device.key, {}) for device in devices}
        for device in devices:
            rows = self._rows[device.key]
            figures = {_key(line): line.current for line in device.lines}
            for key in figures.keys() | rows.keys():
                rows.setdefault(key, deque(maxlen=LONGEST)).append(figures.get(key))

    def sparkline(self, device: Device, line: Line, width: int, *, unicode: bool) -> str:
        """The newest is on the right, and a gap is blank. Gauges span their range; others start
        at zero."""
        figures = list(self._rows[device.key][_key(line)])[-width:]
        known = [figure for figure in figures if figure is not None]
        low, high = min(known, default=0), max(known, default=0)
        if line.row.kind != "gauge":
            low = min(low, 0)
        bars = _BARS[unicode]

        def bar(figure: float) -> str:
            if figure == low:
                return bars[0]
            return bars[max(round((figure - low) / (high - low) * (len(bars) - 1)), 1)]

        return "".join(" " if figure is None else bar(figure) for figure in figures).rjust(width)


def _key(line: Line) -> object:
    return *line.caption[:2], line.row.kind
