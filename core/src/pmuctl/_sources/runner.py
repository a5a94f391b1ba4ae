"""One run as a stream: hold, open, baseline, exec, ticks, reap, last read."""

from __future__ import annotations

import functools
import os
import signal
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, NamedTuple

import attrs

from pmuctl._api.errors import CommandError
from pmuctl._api.readings import Missing
from pmuctl._measure.command import Command
from pmuctl._measure.ending import Ending, wait_readable
from pmuctl._measure.meter import Meter
from pmuctl._measure.rows import UNSPLIT, Split
from pmuctl._measure.timeline import Timeline
from pmuctl._results.phases import RunTotals
from pmuctl._results.stream import OVERRAN, STALLED, Ended, Item, RunStart
from pmuctl._sources.blocked import Blocks
from pmuctl._sources.counting import Counting
from pmuctl._sources.interrupts import GRACE, Interrupts
from pmuctl._sources.launch import Launcher
from pmuctl._sources.query import Query

if TYPE_CHECKING:
    from pmuctl._measure.refresh import RefreshWait
    from pmuctl._sources.work import Work

_OUTLASTED = f"the command had not ended {GRACE:g} s after the signal, so counting ended before it"


class RunSpec(NamedTuple):
    #: Its target leaves a launched command out, since each run has its own.
    query: Query
    command: Sequence[str] = ()
    user: str | None = None
    #: Whether the end of the target's tasks ends a run. All the system's processes have none.
    ends_with_tasks: bool = True
    split: Split = UNSPLIT
    scale: bool = True
    #: Whether anything needs a run's total counts. If not, each tick is spared adding them up.
    totalled: bool = True
    #: Times are in seconds.
    interval: float | None = None
    interval_count: int | None = None
    #: Whether someone waits for each tick. If not, short intervals may come a little late.
    is_watched: bool = True
    timeout: float | None = None
    #: Below 0, counting begins only when it is switched on from outside.
    delay: float = 0
    #: Whether the elapsed time leaves the delay out.
    omits_delay: bool = False
    #: 0 is for ever.
    repeat: int = 1
    pre: str | None = None
    post: str | None = None
    sync: bool = False
    sync_after: bool = False
    #: The most seconds to wait, at each end, for sources that refresh late.
    refresh_wait: float | None = None


class Runner:
    """Makes one run after another. Use it in a `with`, in the main thread.

    `extensions` may add to each run's timeline, just before its start. `note` is given what the
    user may do without, and `say` what plugins have to tell. `announce` is told when a delay
    holds counting back, and when it has begun.
    """

    def __init__(
        self,
        user: str | None,
        extensions: Sequence[Callable[[Timeline, Meter], None]],
        note: Callable[[str], None],
        say: Callable[[str], None],
        announce: Callable[[bool], None] = lambda is_on: None,
    ) -> None:
        self._announce = announce
        self._note, self._say = note, functools.lru_cache(maxsize=1000)(say)
        self._user, self._extensions = user, extensions
        self._command: Command | None = None
        #: Whether we ended the command because the intervals asked for were done.
        self._dismissed = False

    def __enter__(self) -> Runner:
        with ExitStack() as cleanup:
            self._launcher = cleanup.enter_context(Launcher(self._user))
            self._interrupts = cleanup.enter_context(Interrupts())
            cleanup.callback(self._dismiss_command)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def signal(self) -> int | None:
        """The first that has told us to end."""
        return self._interrupts.received

    @property
    def has_command(self) -> bool:
        """Whether the latest run started one."""
        return self._command is not None

    def leave_running(self) -> None:
        """Lets the command go on without us."""
        if self._command is not None:
            self._command.detach()

    def run(self, spec: RunSpec) -> Generator[Item, None, int]:
        """Returns the command's exit status. After a signal, it may give no run or half of one."""
        self._spec = spec
        self._run_shell("--pre", spec.pre)
        if spec.sync:
            os.sync()
        self._command = None
        if not self.signal:
            yield from self._run()
        status = self._finish_command()
        self._run_shell("--post", spec.post)
        return status

    def _run_shell(self, flag: str, script: str | None) -> None:
        if script:
            with self._launcher.hold_shell(script) as command:
                command.start()
                self._interrupts.let_end(command)
            if command.status and not self._interrupts.received:
                raise CommandError(
                    f"the {flag} command failed with status {command.status}", status=command.status
                )

    def _run(self) -> Iterator[Item]:
        spec, query, target = self._spec, self._spec.query, self._spec.query.target
        with ExitStack() as run:
            work = self._hold(run)
            command = self._command
            if command is not None and not target.processes and not target.threads:
                processes = (command.pid,) if target.start_on_exec else ()
                target = attrs.evolve(target, command=command, processes=processes)
            watched = target if spec.ends_with_tasks else attrs.evolve(target, processes=())
            ending = run.enter_context(closing(Ending(watched, command)))
            meter = Meter(
                query.catalog,
                query.events,
                target,
                split=spec.split,
                scale=spec.scale,
                totalled=False,
                refresh_wait=self._refresh_wait(spec.refresh_wait) if spec.refresh_wait else None,
                growth=query,
            )
            run.callback(meter.close)
            totals = RunTotals(query.table(meter.layout), spec.interval, totalled=spec.totalled)
            counting = Counting(query, meter, totals, work)
            yield RunStart(totals.table)
            timeline = self._timeline(meter, ending)
            if work is not None:
                work.attach(timeline)
            meter.start(counting=not spec.delay)
            if self._interrupts.received:
                self._dismiss_command()
                self._command = None
                return
            if spec.delay:
                self._announce(False)
            if command is not None:
                command.start()
            yield from self._count(counting, timeline)

    def _hold(self, run: ExitStack) -> Work | None:
        """Makes the command, with the help of the PMUs that take part in that."""
        spec = self._spec
        if not (preparing := [pmu for pmu in spec.query.pmus if pmu.prepare and not pmu.absent]):
            self._command = self._launcher.hold(spec.command) if spec.command else None
            return None
        from pmuctl._sources.work import Work

        work = Work(spec.query.catalog, self._launcher, spec.interval, self._say)
        run.callback(work.close)
        self._command = work.prepare(preparing, spec.command)
        return work

    def _refresh_wait(self, limit: float) -> RefreshWait:
        from pmuctl._measure.refresh import RefreshWait

        interrupts = self._interrupts

        def pause(seconds: float) -> object:
            if not interrupts.received and wait_readable([interrupts.descriptor], seconds):
                interrupts.drain()
            return interrupts.received

        def announce(pmus: list[str]) -> None:
            if not interrupts.received:
                self._note(f"waiting up to {limit:g} s for a refresh of {', '.join(pmus)}")

        return RefreshWait(limit, pause, announce)

    def _timeline(self, meter: Meter, ending: Ending) -> Timeline:
        timeline, interrupts = Timeline(meter, ending, self._spec.interval), self._interrupts

        def on_signal() -> None:
            interrupts.drain()
            if interrupts.received:
                timeline.stop()

        timeline.watch(interrupts.descriptor, on_signal, urgent=True)
        for extend in self._extensions:
            extend(timeline, meter)
        return timeline

    def _count(self, counting: Counting, timeline: Timeline) -> Iterator[Item]:
        spec, command, interrupts = self._spec, self._command, self._interrupts
        meter, totals = counting.meter, counting.totals
        delay, timed_out = max(spec.delay, 0), False

        def time_out() -> None:
            nonlocal timed_out
            timed_out = True
            timeline.stop()

        def begin() -> None:
            meter.enable(timeline.cannot_wait)
            self._announce(True)

        if delay:
            timeline.after(delay, begin)
        if spec.timeout:
            timeline.after(delay + spec.timeout, time_out)
        self._dismissed = False
        blocks, number = Blocks(meter.start_ns, timeline.has_ended), 0
        for tick in timeline.steps(spec.interval_count, prompt=spec.is_watched):
            if tick is None:
                if counting.has_marks and blocks.delayed_mark(meter.clock()):
                    meter.doubt_interval(STALLED)
                items: Iterable[Item] = counting.marks(timeline.cannot_wait)
            else:
                number, items = number + 1, counting.items(tick)
            for item in items:
                handed_ns = meter.clock()
                yield item
                blocks.note(handed_ns, meter.clock())
            self._dismissed = number == spec.interval_count
        if blocks.delayed_end(meter.clock()):
            meter.doubt_interval(OVERRAN)
        runs_on = command is not None and command.poll() is None
        times = (yield from counting.finish(is_read=True)) if self._dismissed else None
        if command is not None and runs_on:
            yield from self._end_command(command, counting)
        interrupted = bool(interrupts.received) and (command is not None or spec.repeat != 1)
        sync_ns = self._sync(meter) if spec.sync_after else 0
        time_ns, duration_ns = times or (yield from counting.finish(is_read=False))
        usage = command.usage if command is not None and spec.query.target.start_on_exec else None
        ended = Ended(
            max((duration_ns if spec.omits_delay else time_ns) - sync_ns, 0),
            user_seconds=usage.ru_utime if usage else None,
            system_seconds=usage.ru_stime if usage else None,
            status=None if command is None or (self._dismissed and runs_on) else command.status,
            timed_out=(timed_out or self._dismissed) and runs_on,
            interrupted=interrupted,
            stopped=runs_on and not (timed_out or self._dismissed or interrupted),
        )
        yield totals.end(ended, spec.repeat)

    def _end_command(self, command: Command, counting: Counting) -> Iterator[Item]:
        interrupts = self._interrupts
        if not interrupts.received:
            command.send_signal(signal.SIGTERM)
        for _ in interrupts._while_ending(command, GRACE):
            yield from counting.look()  # it may mark a phase as it shuts down
        if command.poll() is not None or self._dismissed:
            return
        if interrupts.received:
            counting.meter.doubt_interval(Missing(_OUTLASTED))
        else:  # the counts are whole for the time that was asked for
            self._note(_OUTLASTED)

    @staticmethod
    def _sync(meter: Meter) -> int:
        """Returns the time that it took, which is in every window but is not the command's."""
        began_ns = meter.clock()
        os.sync()
        return meter.clock() - began_ns

    def _finish_command(self) -> int:
        if self._command is None:
            return 0
        self._interrupts.let_end(self._command)
        status = self._command.wait()
        return 0 if self._dismissed and status == 128 + signal.SIGTERM else status

    def _dismiss_command(self) -> None:
        if self._command is not None:
            self._interrupts.dismiss(self._command)
