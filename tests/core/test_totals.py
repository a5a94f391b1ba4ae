"""Totals over intervals and over runs, and what is said of them."""

from pmuctl import Missing
from pmuctl._formats import numbers
from pmuctl._formats.notes import Notes, no_number
from pmuctl._measure.means import mean_of_runs
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import IDLE, STARVED, Tick
from pmuctl._measure.totals import Totals
from pmuctl._results.figure import Note
from pmuctl._results.stream import Ended, RunEnd, summarised
from pmuctl._results.table import Table
from pmuctl._results.view import View


def tick(*raws):
    return Tick(1, 1, list(raws), *[[1] * len(raws)] * 3)


def total(rows, *ticks):
    totals = Totals(rows)
    for each in ticks:
        totals.add(each)
    return totals.total()


def test_many_ticks_add_up_exactly_with_a_gap_among_them():
    rows = [Row("n", "n", "p"), Row("g", "g", "p", kind="gauge")]
    ticks = [tick(2**70 + n, n - 40) for n in range(100)]
    ticks[50] = Tick(1, 1, [Missing("busy")] * 2, [0, 0], [0, 0], [1, 1])
    whole = total(rows, *ticks)
    assert whole.raws == [99 * 2**70 + 4900, 59]
    assert whole.ranges == {1: (-40, (4900 - 99 * 40) / 99, 59)}
    assert whole.running == whole.enabled == [99, 99]


def test_a_gauges_range_spans_the_runs_and_follows_its_scale():
    rows = [Row("g", "g", "p", kind="gauge", scale=scale) for scale in (1, -1)]
    runs = [total(rows, tick(a, a), tick(b, b)) for a, b in [(1, 3), (9, 3)]]
    assert mean_of_runs(rows, runs).ranges == {0: (1, 4, 9), 1: (9, 4, 1)}


def test_runs_are_paired_by_thread():
    old, new = ([Row("n", "n", "p", place=t) for t in threads] for threads in ("ab", "bc"))
    runs = [
        RunEnd(View(Table(old), tick(1000, 2)), Ended(1)),
        RunEnd(View(Table(new), tick(4, 7)), Ended(1)),
    ]
    mean = list(summarised(runs, 2))[-1].total.tick
    assert mean.raws == [3, 7]
    assert mean.partial == {1: Missing("it was counted in 1 of 2 runs")}


def test_a_run_in_which_the_target_was_idle_counts_as_zero():
    table = Table([Row(name, name, "p") for name in ("idle_once", "starved_once", "always_idle")])
    ticks = tick(10, 10, IDLE), tick(IDLE, STARVED, IDLE)
    runs = [RunEnd(View(table, each), Ended(1)) for each in ticks]
    mean = list(summarised(runs, 2))[-1].total
    assert mean.tick.raws == [5, 10, IDLE] and list(mean.tick.partial) == [1]
    assert mean.figure(0).error == 5


def test_a_partial_total_is_noted_after_its_gap_was():
    notes, why = Notes(), Missing("reset")
    assert notes.news([("n", no_number(why))]) == ["n: not counted: reset"]
    assert notes.news([("n", no_number(why)), ("n", Note("partial", "partial", why))]) == [
        "n: partial: reset"
    ]


def test_people_are_spared_an_endless_fraction():
    assert numbers.brief_formatter(Row("n", "n", "p", scale=100 / 255))(128) == "50.196078"
    assert numbers.brief_formatter(Row("n", "n", "p", scale=1e-6)) is None
