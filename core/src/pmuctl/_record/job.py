"""A job's results: each host's in turn, and then the total. One host is in memory at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from pmuctl._api.errors import NotCountedError, UsageError
from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._measure.tick import Raw
from pmuctl._record import skew
from pmuctl._record.folder import Job, Machine
from pmuctl._record.formulas import Formulas
from pmuctl._record.ranks import Rank
from pmuctl._record.replay import Additions
from pmuctl._record.sharing import PHASES_OVERLAP, Portion, portions, remote_server
from pmuctl._record.timeline import are_numbered, length_of, pauses, phase_overlaps
from pmuctl._record.workers import each_read
from pmuctl._results.job_view import JobView, with_figures
from pmuctl._results.phases import no_phase
from pmuctl._results.pooling import Pool, Total, aligned, as_one
from pmuctl._results.straggler import RankTime, straggler_times
from pmuctl._results.stream import Ended
from pmuctl._results.view import TOLERANCE

_OTHER_TIME = Missing("another host read the same server for longer than the one that counts")


class Result(NamedTuple):
    #: None for the whole job.
    host: str | None
    #: How many recordings it has.
    ranks: int
    ended: Ended
    #: By phase, with the whole run's under "". Empty for a host without any count.
    views: Mapping[str, JobView]
    #: Why it is partial throughout.
    flaw: Missing | None


class JobResults:
    """Go through `hosts` once, and then take the `total`. With a `phase`, they are of only that."""

    def __init__(self, job: Job, additions: Additions, phase: str = "") -> None:
        #: By phase.
        self._times: dict[str, list[RankTime]] = {}
        self.flaws = list(job.flaws)
        self.job, self._additions, self._phase = job, additions, phase
        self._formulas = Formulas()
        self._pools: dict[str, Pool] = {}
        #: By phase, the time of the host that took longest.
        self._durations: dict[str, int] = {}
        self._ends: list[Ended] = []
        self._counted: list[str] = []
        self._successive: list[str] = []
        self._overlapping: dict[str, None] = {}
        #: By a server's row: the host whose count of it stands.
        self._readers: dict[tuple[str, str], str] = {}
        self._reread: set[str] = set()
        self._read_for: dict[tuple[str, str, str], int] = {}

    @property
    def times(self) -> list[RankTime]:
        return self._times.get(self._phase, [])

    def hosts(self) -> Iterator[Result]:
        with closing(each_read(self.job.machines)) as reads:
            for machine, (ranks, flaws) in zip(self.job.machines, reads, strict=True):
                yield self._host(machine, ranks, flaws)

    def _host(self, machine: Machine, ranks: list[Rank], flaws: list[str]) -> Result:
        self.flaws += flaws
        flaw = as_one(flaws)
        if not ranks:
            return Result(machine.name, len(machine.members), Ended(0), {}, flaw)
        self._counted.append(machine.name)
        self._successive += [machine.name] * skew.are_successive(ranks)
        formulas = Formulas()
        for rank in ranks:
            formulas.add(rank.member.name, rank.setup, rank.rows)
            self._formulas.add(machine.name, rank.setup, rank.rows)
            self._note_time(machine, rank)
        overlaps, totals = phase_overlaps(ranks), {}
        for phase in dict.fromkeys(phase for rank in ranks for phase in rank.totals):
            totals[phase], is_mixed = _pooled(ranks, phase, overlaps[phase])
            if is_mixed:
                self._overlapping[machine.name] = None
        for phase, total in totals.items():
            self._durations[phase] = max(self._durations.get(phase, 0), total.tick.duration_ns)
            pool = self._pools.setdefault(phase, Pool())
            pool.add(
                machine.name, self._less_servers(machine.name, phase, _short_as_partial(total))
            )
        self._ends.append(ended := _together([rank.ended for rank in ranks], _elapsed(ranks)))
        views = self._views(totals, formulas, flaw, is_job=False)
        if self._phase and not views:
            flaw = flaw or Missing(f"it has no phase '{self._phase}'")
        return self._result(machine.name, len(machine.members), ended, views, flaw)

    def _note_time(self, machine: Machine, rank: Rank) -> None:
        who = machine.name, rank.member.name, rank.member.header.rank
        for phase, total in rank.totals.items():
            elapsed = total.duration_ns if phase else rank.ended.elapsed_ns
            self._times.setdefault(phase, []).append(RankTime(*who, elapsed, rank.is_cut))

    def _own_figures(self, phase: str) -> dict[str, Raw]:
        elapsed = self._durations[phase] if phase else max(end.elapsed_ns for end in self._ends)
        own: dict[str, Raw] = {"job_ranks": len(self.job.members), "job_elapsed": elapsed}
        return own | straggler_times(self._times[phase])

    def _less_servers(self, host: str, phase: str, total: Total) -> Total:
        """Without the rows of a server that an earlier host has read too."""
        raws, partial = list(total.tick.raws), dict(total.tick.partial)
        for number, row in enumerate(total.rows):
            if server := remote_server(row):
                window = total.tick.windows[number]
                if self._readers.setdefault((server, row.name), host) == host:
                    self._read_for[server, row.name, phase] = window
                    continue
                self._reread.add(server)
                raws[number] = None
                partial.pop(number, None)
                if window * (1 - TOLERANCE) > self._read_for.get((server, row.name, phase), 0):
                    partial[number] = _OTHER_TIME
        return total._replace(tick=total.tick._replace(raws=raws, partial=partial))

    def total(self) -> Result:
        if not self._counted:
            raise NotCountedError(f"{self.job.folder} has no counts: {as_one(self.flaws)}")
        if self._phase not in self._pools:
            raise UsageError(no_phase(self._phase, list(filter(None, self._pools))))
        totals = {
            phase: pool.total(self._durations[phase], _absent(self._counted, pool))
            for phase, pool in self._pools.items()
        }
        flaw = as_one(self.flaws)
        views = self._views(totals, self._formulas, flaw, is_job=True)
        ended = _together(self._ends, max(end.elapsed_ns for end in self._ends))
        return self._result(None, len(self.job.members), ended, views, flaw)

    def notes(self) -> list[str]:
        notes = [*self.job.notes, *filter(None, [skew.clock_note(self.job.machines)])]
        if self._successive:
            notes.append(
                f"on {some_of(self._successive)}, a process began after another had ended, and no "
                "launcher named their job: they are added up, but may be of several jobs"
            )
        if self._overlapping:
            notes.append(
                f"phases overlap on {some_of(list(self._overlapping))}, as its ranks were in "
                "different ones at once: a device's counts in them do not add up to its total"
            )
        if self._reread:
            servers = some_of(sorted(self._reread))
            notes.append(f"several hosts read {servers}, and the total has only the first's count")
        return notes

    def _views(
        self, totals: Mapping[str, Total], formulas: Formulas, flaw: Missing | None, *, is_job: bool
    ) -> dict[str, JobView]:
        totals = {
            phase: aligned(total, totals[""])
            for phase, total in totals.items()
            if not phase or self._phase in ("", phase)
        }
        if is_job:
            totals = {p: with_figures(total, self._own_figures(p)) for p, total in totals.items()}
        rows = formulas.labelled(totals[""].rows)
        across_hosts, drives = (
            is_job and len(self._counted) > 1,
            None if is_job else formulas.drives,
        )
        programs = formulas.compile(rows, self._additions, across_hosts=across_hosts, strict=is_job)
        views = {
            phase: JobView(total._replace(rows=rows), programs, drives, phase, flaw)
            for phase, total in totals.items()
            if self._phase in ("", phase)
        }
        return {"": views[self._phase], **views} if views else {}

    def _result(
        self,
        host: str | None,
        ranks: int,
        end: Ended,
        views: dict[str, JobView],
        flaw: Missing | None,
    ) -> Result:
        if self._phase:
            end = Ended(views[""].duration_ns if views else 0)
        return Result(host, ranks, end, views, flaw)


def _short_as_partial(total: Total) -> Total:
    """Marks counts whose window was too short. Pooled, a longer window would hide that."""
    tick = total.tick
    for number, row in enumerate(total.rows):
        if why := row.too_short(tick.windows[number]):
            tick = tick.as_partial(why, [number])
    return total._replace(tick=tick)


def _absent(names: Sequence[str], pool: Pool) -> dict[Missing, list[str]]:
    added = set(pool.names)
    lacking = [name for name in names if name not in added]
    return {Missing("the phase never came"): lacking} if lacking else {}


def _together(ends: Sequence[Ended], elapsed_ns: int) -> Ended:
    columns: list[Any] = [[end.user_seconds for end in ends], [end.system_seconds for end in ends]]
    user, system = (None if None in column else sum(column) for column in columns)
    return Ended(elapsed_ns, user, system)


def _elapsed(ranks: Sequence[Rank]) -> int:
    runs = [(rank.start_ns, rank.start_ns + rank.ended.elapsed_ns) for rank in ranks]
    return max(end for _, end in runs) - min(runs)[0] if are_numbered(ranks) else length_of(runs)


def _pooled(all_ranks: Sequence[Rank], phase: str, overlap_ns: int) -> tuple[Total, bool]:
    """One machine's total, and whether a part of it is in another phase too."""
    # In the order of their ends, so that a shared gauge's last reading stands.
    ranks = [rank for rank in all_ranks if phase in rank.totals]
    ranks.sort(key=lambda rank: (rank.stretches.get(phase) or [(0, 0)])[-1][1])
    stretches = [stretch for rank in ranks for stretch in rank.stretches.get(phase, ())]
    duration = length_of(stretches if phase else stretches + pauses(ranks))
    duration = max(duration, *(rank.totals[phase].duration_ns for rank in ranks))
    pool, found = Pool(), portions(ranks, phase, overlap_ns)
    for rank, shared in zip(ranks, found, strict=True):
        pool.add(rank.member.name, _counted(rank, phase, shared, duration), shared)
    is_mixed = any(each.flaw is PHASES_OVERLAP for shared in found for each in shared.values())
    return pool.total(duration, _absent([rank.member.name for rank in all_ranks], pool)), is_mixed


def _counted(rank: Rank, phase: str, shared: Mapping[int, Portion], duration_ns: int) -> Total:
    tick = rank.totals[phase]
    raws: list[Any] = list(tick.raws)
    windows, partial = list(tick.windows), dict(tick.partial)
    enabled, running = list(tick.enabled), list(tick.running)
    for row, portion in shared.items():
        if rank.rows[row].kind == "gauge":
            continue  # every reading of it is a true one
        if not portion.counts:
            raws[row] = None
            partial.pop(row, None)
        elif portion.skipped_ns:
            raws[row] -= portion.skipped
            enabled[row] = running[row] = max(running[row] - portion.skipped_ns, 1)
        elif portion.added_ns:
            raws[row] += portion.added
            enabled[row] = running[row] = running[row] + portion.added_ns
        windows[row] -= duration_ns - portion.covered_ns
        if portion.flaw and not isinstance(raws[row], Missing):
            partial.setdefault(row, portion.flaw)
    tick = tick._replace(raws=raws, enabled=enabled, running=running, windows=windows)
    return Total(rank.rows, tick._replace(partial=partial))
