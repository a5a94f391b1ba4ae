"""The stream that every source gives and every consumer takes.

A run is a `RunStart`, a `View` of each tick, and a `RunEnd`. Between ticks, a `Mark` begins a
phase and a `Join` adds rows. `summarised` adds the totals.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pmuctl._api.errors import CommandError
from pmuctl._api.readings import Missing
from pmuctl._measure.means import idle_as_zero, mean_of_runs
from pmuctl._measure.tick import Tick
from pmuctl._results.table import Table
from pmuctl._results.view import View

INTERRUPTED = Missing("the run was interrupted")
OVERRAN = Missing(
    "output was blocked when the target ended, so this includes time after its end", "use -o FILE"
)
STALLED = Missing(
    "output was blocked when a phase was marked, so the phase before includes that wait",
    "use -o FILE",
)

_UNNAMED = Missing("in a run, its source never named it", "if it may be 0, have that sent first")


class RunStart(NamedTuple):
    table: Table


class Join(NamedTuple):
    """The run goes on with more rows. Those of events keep their numbers."""

    table: Table


class Mark(NamedTuple):
    """The ticks to come are of this phase; of none, if it is empty."""

    phase: str = ""
    #: For how long the program had gone on by the time that the counters were read.
    late_ns: int = 0
    #: The PMU whose readings end exactly at the mark all the same.
    exact_pmu: str = ""
    #: Whether it only says that marks were lost. The phase stays.
    lost: bool = False


class Ended(NamedTuple):
    """How a run ended."""

    elapsed_ns: int
    #: The command's own times.
    user_seconds: float | None = None
    system_seconds: float | None = None
    #: The command's exit status, if it ended by itself or by `--timeout`.
    status: int | None = None
    #: Whether `--timeout` or `--interval-count` ended the command.
    timed_out: bool = False
    #: Whether a signal cut the command short, or one of several runs.
    interrupted: bool = False
    #: Whether `--control`'s `stop` ended the command.
    stopped: bool = False

    @property
    def has_failed(self) -> bool:
        """A status that comes of `--timeout` is no failure of the command."""
        return bool(self.status) and not self.timed_out


class RunEnd(NamedTuple):
    total: View
    ended: Ended
    #: Why it is not a whole run, if it isn't.
    cut: Missing | None = None

    #: The total of each phase, in the order in which they first began.
    phases: Mapping[str, View] = {}

    @property
    def totals(self) -> dict[str, View]:
        """By phase. The whole run's has an empty name."""
        return {"": self.total, **self.phases}


class Summary(NamedTuple):
    """The total of one run, or the mean of several."""

    total: View
    runs: Sequence[RunEnd]
    #: The runs that were cut short, and are not in the mean.
    left_out: Sequence[RunEnd] = ()
    #: How many runs there should have been; 0 if that was open.
    planned: int = 0
    #: As `total`, for each phase.
    phases: Sequence[View] = ()

    @property
    def failed_status(self) -> int:
        """The exit status of the first run whose command failed, or 0."""
        ends = (run.ended for run in self.runs)
        return next((end.status or 0 for end in ends if end.has_failed), 0)

    def omission(self) -> str:
        left_out, every = len(self.left_out), len(self.runs) + len(self.left_out)
        return f"left out {left_out} of {every} runs: {self.left_out[0].cut}"

    def flaw(self, command: str = "the command") -> str | None:
        """Why no gate may pass on these runs, if there is a reason."""
        if cut := next((run.cut for run in self.runs if run.cut), None):
            return str(cut)
        if any(run.ended.stopped and run.ended.status for run in self.runs):
            return f"--control's stop ended {command}; send disable instead, and let it finish"
        if status := self.failed_status:
            remedy = "if that is no failure, measure sh -c 'COMMAND || true'"
            return f"{command} exited with {status}; {remedy}"
        if any(run.ended.interrupted for run in self.runs):
            return f"{INTERRUPTED}; let it finish, or end it with --timeout"
        # An assertion on `duration_time` alone has no row that could be partial.
        reasons = (why for run in self.runs for why in run.total.tick.partial.values())
        if stretched := next((why for why in reasons if why in (OVERRAN, STALLED)), None):
            return str(stretched)
        if self.planned and len(self.runs) != self.planned:
            return f"there are {len(self.runs)} whole runs of {self.planned}; measure again"
        return None


Item: TypeAlias = RunStart | View | Mark | Join | RunEnd | Summary


class Consumer:
    def start(self, table: Table) -> None:
        """A run begins, or goes on with other rows."""

    def tick(self, view: View) -> None:
        """An interval has ended. A run without intervals has one tick."""

    def mark(self, mark: Mark) -> None:
        """A phase begins."""

    def join(self, table: Table) -> None:
        """Rows have joined the run."""

    def end(self, run: RunEnd) -> None:
        """A run has ended."""

    def summary(self, summary: Summary) -> None:
        """The runs since the last summary are all in."""


def feed(stream: Iterable[Item], consumers: Sequence[Consumer]) -> None:
    on_tick = [each.tick for each in consumers if type(each).tick is not Consumer.tick]
    for item in stream:
        if isinstance(item, View):
            for tick in on_tick:
                tick(item)
            continue
        for consumer in consumers:
            if isinstance(item, RunStart):
                consumer.start(item.table)
            elif isinstance(item, Mark):
                consumer.mark(item)
            elif isinstance(item, Join):
                consumer.join(item.table)
            elif isinstance(item, RunEnd):
                consumer.end(item)
            else:
                consumer.summary(item)


def summarised(stream: Iterable[Item], planned: int, *, each_run: bool = False) -> Iterator[Item]:
    """The stream with a `Summary` as soon as its runs are in; with `each_run`, after every one."""
    runs: list[RunEnd] = []
    try:
        for item in stream:
            yield item
            if isinstance(item, RunEnd):
                runs.append(item)
                if each_run or len(runs) == planned or item.ended.interrupted:
                    summary, runs = summary_of(runs, planned), []
                    yield summary
    except CommandError:  # as when --pre fails: the runs so far still count
        if runs:
            yield summary_of(runs, planned)
        raise
    if runs:
        yield summary_of(runs, planned)


def summary_of(runs: list[RunEnd], planned: int) -> Summary:
    whole = [run for run in runs if run.cut is None] or runs
    left_out = [run for run in runs if run.cut is not None] if whole is not runs else []
    table, phases = whole[-1].total.table, []
    for name in {name: None for run in whole for name in run.phases}:
        totals = [run.phases[name] for run in whole if name in run.phases]
        phases.append(_mean(table, totals, len(whole)))
    total = _mean(table, [run.total for run in whole], len(whole))
    return Summary(total, whole, left_out, planned, phases)


def _mean(table: Table, totals: Sequence[View], runs: int) -> View:
    if runs == 1:
        return totals[0]
    ticks = idle_as_zero([_under(table, total) for total in totals])
    mean = mean_of_runs(table.events, ticks)
    if len(ticks) < runs:
        mean = mean.as_partial(Missing(f"its phase came in {len(ticks)} of {runs} runs"))
    return View(table, mean, runs=ticks, phase=totals[-1].phase)


def _under(table: Table, total: View) -> Tick:
    """A run's total under another run's rows, as threads come and go between runs."""
    old, new = total.table.events, table.events
    if old is new or old == new:
        return total.tick
    numbers: dict[object, list[int]] = {}
    for number, row in enumerate(old):
        numbers.setdefault((row.name, row.place, row.cgroup), []).append(number)
    alike = (numbers.get((row.name, row.place, row.cgroup)) for row in new)
    sources = [each.pop(0) if each else None for each in alike]
    tick = total.tick.rearranged(sources)
    flaws = {
        row: why
        for row, source in enumerate(sources)
        if source is not None and (why := old[source].narrowed) and not new[row].narrowed
    }
    for number, source in enumerate(sources):
        is_unnamed = source is None or old[source].is_pending
        if is_unnamed and new[number].from_zero and not new[number].failure:
            tick, flaws[number] = tick.with_zero(number), _UNNAMED
    return tick._replace(partial={**flaws, **tick.partial})
