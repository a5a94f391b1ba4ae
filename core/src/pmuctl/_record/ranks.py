"""The totals of one process of a job, and when it ran."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pmuctl._api.errors import NotCountedError
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import JITTER_NS, Tick
from pmuctl._record.folder import Machine, Member
from pmuctl._record.reader import Recording, RecordingError
from pmuctl._record.replay import Replay
from pmuctl._record.schema import Header, Setup
from pmuctl._record.start import stated_start
from pmuctl._results.stream import Ended, RunEnd
from pmuctl._results.view import View

#: `started` is in whole seconds, and is taken before the counters are opened.
STARTED_STEP_NS = 2 * 10**9
#: From when to when, on the clock of a machine.
Stretch = tuple[int, int]


class Rank(NamedTuple):
    member: Member
    #: Less its rows, which others may have joined.
    setup: Setup
    rows: Sequence[Row]
    #: By phase; the whole run's is under "". A gauge that had a bad reading is in `lost`.
    totals: Mapping[str, Tick]
    #: Likewise: when counting was on.
    stretches: Mapping[str, Sequence[Stretch]]
    start_ns: int
    ended: Ended
    #: As for a `Recording`.
    lifetimes: Mapping[int, float]
    safe_gaps: Mapping[int, float]
    #: Whether its recording stops short of its end.
    is_cut: bool = False


def read_ranks(machine: Machine) -> tuple[list[Rank], list[str]]:
    """Those that have counts, and what is amiss with any."""
    ranks, flaws = [], []
    for member, start_ns in zip(machine.members, _starts(machine.members), strict=True):
        rank, flaw = _read(member, start_ns)
        ranks += [rank] if rank else []
        flaws += [f"{member.name} on {machine.name} {flaw}"] if flaw else []
    return ranks, flaws


def started_ns(header: Header) -> int | None:
    stated = stated_start(header)
    return None if stated is None else int(stated.timestamp()) * 10**9


def _starts(members: Sequence[Member]) -> list[int]:
    """The monotonic clock cannot be set. Without it, starts that are near count as the same."""
    exact = [member.clocks.monotonic_ns for member in members if member.clocks]
    if len(exact) == len(members):
        return exact
    times = [started_ns(member.header) for member in members]
    first = min((time for time in times if time is not None), default=0)
    return [
        0 if time is None or time - first <= STARTED_STEP_NS else time - first for time in times
    ]


def _read(member: Member, start_ns: int) -> tuple[Rank | None, str | None]:
    if member.header.repeat != 1:
        return None, "has repeated runs, which are no part of one job"
    runs: list[RunEnd] = []
    history, damage, replay = _History(start_ns), None, None
    try:
        with Recording(member.path, merged=True) as recording:
            for item in (replay := Replay(recording, None)):
                if isinstance(item, View):
                    history.add(item)
                elif isinstance(item, RunEnd):
                    runs.append(item)
    except NotCountedError:
        return None, "has a recording that ends before its first tick"
    except RecordingError as error:
        damage = f"has a bad recording: {error.reason}"
        runs = runs or list(filter(None, [replay.salvaged() if replay else None]))
    if replay is None or len(runs) != 1:
        return None, damage or f"has a recording of {len(runs)} runs"
    run = runs[0]
    totals = {}
    for phase, view in run.totals.items():
        # A cut is a flaw of the whole host, and is said once.
        partial = {row: why for row, why in view.tick.partial.items() if why != run.cut}
        lost = history.bad_readings.get(phase, {})
        totals[phase] = view.tick._replace(partial=partial, lost=lost).picklable()
    lifetimes = {} if run.cut else recording.lifetimes
    rows, is_cut = run.total.table.events, bool(run.cut) and run.ended.status is None
    ends = history.stretches, start_ns, run.ended, lifetimes, recording.safe_gaps
    rank = Rank(member, replay.setup._replace(rows=()), rows, totals, *ends, is_cut)
    return rank, damage or _flaw(run, is_cut_off=recording.cut)


def _flaw(run: RunEnd, *, is_cut_off: bool) -> str | None:
    if run.cut or is_cut_off:
        return f"is incomplete: {run.cut or 'its last line is cut off'}"
    if run.ended.interrupted:
        return "was interrupted"
    if run.ended.stopped and run.ended.status:
        return "was ended by --control's stop"
    return f"failed: its command exited with {run.ended.status}" if run.ended.has_failed else None


class _History:
    """What a total does not keep of its ticks, by phase."""

    def __init__(self, start_ns: int) -> None:
        self.stretches: dict[str, list[Stretch]] = {}
        self.bad_readings: dict[str, dict[int, Missing]] = {}
        self._start_ns = start_ns
        self._rows: Sequence[Row] = ()
        self._gauges: list[int] = []

    def add(self, view: View) -> None:
        tick, rows = view.tick, view.table.events
        if rows is not self._rows:
            self._rows, self._gauges = rows, [n for n, r in enumerate(rows) if r.kind == "gauge"]
        end = self._start_ns + tick.time_ns
        start = end - tick.duration_ns
        for phase in {"", view.phase}:
            stretches = self.stretches.setdefault(phase, [])
            if stretches and start - stretches[-1][1] < JITTER_NS:
                stretches[-1] = stretches[-1][0], end
            elif end > start:
                stretches.append((start, end))
            for row in self._gauges if tick.duration_ns else ():
                why = tick.partial.get(row, tick.raws[row])
                if isinstance(why, Missing) and not why.pending:
                    self.bad_readings.setdefault(phase, {}).setdefault(row, why)
