"""The mean of several runs' totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pmuctl._api.readings import Missing
from pmuctl._measure.lag import worst_by_row
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import IDLE, Raw, Tick
from pmuctl._measure.totals import NOT_YET, added_by_row, column_sums, ends, ordered_range


def mean_and_error(samples: Sequence[float]) -> tuple[float, float]:
    """The mean, and its standard error."""
    count = len(samples)
    total = sum(samples)
    mean = total // count if isinstance(total, int) and not total % count else total / count
    if count < 2:
        return mean, 0.0
    squares = sum((sample - mean) ** 2 for sample in samples)
    return mean, (squares / (count - 1) / count) ** 0.5


def idle_as_zero(runs: Sequence[Tick]) -> list[Tick]:
    """A run in which the target did not run counts as 0, if another run has a number.

    A task that ran, but stayed off one kind of core, is not idle. The other runs' counts on that
    kind are scaled up to all of the task's time, so 0 would be no sample of the same thing.
    """
    columns = zip(*(run.raws for run in runs), strict=True)
    counted = [any(isinstance(raw, (int, float)) for raw in column) for column in columns]
    return [
        run._replace(
            raws=[0 if counted[n] and raw == IDLE else raw for n, raw in enumerate(run.raws)]
        )
        for run in runs
    ]


def mean_of_runs(rows: Sequence[Row], runs: Sequence[Tick]) -> Tick:
    """Each row's mean over the runs in which it was counted."""
    raws: list[Raw] = []
    windows = []
    partial = {row: why for run in runs for row, why in run.partial.items()}
    for number in range(len(rows)):
        counted = [run for run in runs if isinstance(run.raws[number], (int, float))]
        samples: list[Any] = [run.raws[number] for run in counted]
        raws.append(mean_and_error(samples)[0] if counted else runs[-1].raws[number])
        windows.append(sum(run.windows[number] for run in counted) // (len(counted) or 1))
        if 0 < len(counted) < len(runs):
            partial[number] = Missing(f"it was counted in {len(counted)} of {len(runs)} runs")

    def means(lines: list[Sequence[int]]) -> list[int]:
        return [total // len(runs) for total in column_sums(lines)]

    ranges = {}
    for number in {number for run in runs for number in run.ranges}:
        seen = [level for run in runs for level in ends(run, number)]
        mid: list[Any] = [run.ranges[number][1] for run in runs if number in run.ranges]
        ranges[number] = ordered_range(rows[number], min(seen), max(seen), sum(mid) / len(mid))
    time_ns, duration_ns = means([run[:2] for run in runs])
    enabled, running = means([run.enabled for run in runs]), means([run.running for run in runs])
    slack = {
        row: total // len(runs) for row, total in added_by_row([r.slack for r in runs]).items()
    }
    columns, restarts = (enabled, running, windows), max(run.restarts for run in runs)
    lags = worst_by_row(run.lags for run in runs)
    mean = Tick(time_ns, duration_ns, raws, *columns, slack, partial, {}, ranges, restarts, lags)
    if any(run.histograms for run in runs):
        from pmuctl._measure.histograms import HistogramSums

        mean = mean._replace(histograms=HistogramSums(run.histograms for run in runs).totals())
    floats = {row for run in runs for row in run.floats}
    return mean._replace(floats=floats, over_time=mean_over_time(runs))


def mean_over_time(runs: Sequence[Tick]) -> dict[Any, Any] | None:
    if runs[-1].over_time is None:
        return None
    means = {}
    for key in runs[-1].over_time:
        each: list[Any] = [(run.over_time or {}).get(key, (NOT_YET, (0, 0))) for run in runs]
        if failed := [result for result in each if isinstance(result[0], Missing)]:
            means[key] = failed[0]
        else:
            columns = zip(*((value, *bounds) for value, bounds in each), strict=True)
            value, low, high = (sum(column) / len(runs) for column in columns)
            means[key] = value, (low, high)
    return means
