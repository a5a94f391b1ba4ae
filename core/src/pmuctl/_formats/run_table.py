"""`--table`: each run's elapsed time, and how far it is from the mean."""

from __future__ import annotations

from pmuctl._measure.means import mean_and_error
from pmuctl._results.stream import Summary

#: As in perf, a bar has one mark and one more for each such share of the run's own time.
_SHARE_PER_MARK = 0.05
_LONGEST_BAR = 40


def run_table(summary: Summary) -> str:
    times = [run.ended.elapsed_ns / 1e9 for run in summary.runs]
    mean = mean_and_error(times)[0]
    lines = ["       # Table of individual measurements:\n"]
    for time in times:
        marks = 1 + int(abs(time - mean) / time / _SHARE_PER_MARK) if time else 1
        lines.append(f"{time:18.9f} ({time - mean:+.9f}) {'#' * min(marks, _LONGEST_BAR)}\n")
    return "".join(lines) + "\n"
