"""A metric's or a rule's value at every reading of its gauges, not only at the last."""

from __future__ import annotations

from collections.abc import Iterator

from pmuctl._api.readings import Missing
from pmuctl._measure.tick import Raw
from pmuctl._metrics.compute import BoundMetric
from pmuctl._results.view import View

_MOST_KEPT = 100_000
_TOO_MANY = Missing(
    f"its gauges had over {_MOST_KEPT:,} different readings", "judge gauges and counters apart"
)

#: The view to evaluate it in, its gauges' readings, and when they were taken, in seconds.
Moment = tuple[View, tuple[Raw, ...], float]


class Readings:
    """For one run. Beside a gauge's reading, a counter stands for its total over the run."""

    def __init__(self, metric: BoundMetric) -> None:
        self.metric = metric
        self._latest: tuple[Raw, ...] = (None,) * len(metric.gauges)
        self._waiting: dict[tuple[Raw, ...], float] = {}

    def at_tick(self, view: View) -> Iterator[Moment]:
        """The reading, if it can be judged now. One beside counters must wait for their totals."""
        read = view.readings(self.metric.gauges)
        if read.count(None) == len(read):
            return
        pairs = zip(read, self._latest, strict=True)
        self._latest = latest = tuple(old if new is None else new for new, old in pairs)
        if not self.metric.counters:
            yield view, latest, view.time_ns / 1e9
        elif len(self._waiting) < _MOST_KEPT:
            self._waiting.setdefault(latest, view.time_ns / 1e9)
        elif latest not in self._waiting:
            self._waiting.setdefault((_TOO_MANY,) * len(latest), view.time_ns / 1e9)

    def at_end(self, total: View) -> Iterator[Moment]:
        return ((total, gauges, time) for gauges, time in self._waiting.items())
