"""Carries the runs of `stat` out: fork, open, baseline, exec, ticks, reap, last read."""

from __future__ import annotations

import argparse
import itertools
import os
import signal
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import attrs

from pmuctl._api.errors import CommandError, NotCountedError
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._cli.launch import Launcher
from pmuctl._cli.output import STDERR, say, write
from pmuctl._cli.signals import Interrupts
from pmuctl._cli.stat.destination import open_destination
from pmuctl._cli.stat.reporter import ASSERTION_FAILED, Reporter
from pmuctl._cli.stat.request import Request
from pmuctl._formats.notes import Notes, Trouble
from pmuctl._formats.style import Style
from pmuctl._measure.command import Command
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Tick
from pmuctl._measure.timeline import Ending, Timeline
from pmuctl._metrics.sheet import Sheet
from pmuctl._resolve.catalog import Catalog

if TYPE_CHECKING:
    from pmuctl._cli.stat.control import Control
    from pmuctl._record.writer import Recorder

#: The seconds that a command gets to end, before its counts are printed without it.
_GRACE = 1.0


class Runs:
    def __init__(
        self, options: argparse.Namespace, catalog: Catalog, request: Request, style: Style
    ) -> None:
        self._options = options
        self._catalog = catalog
        self._request = request
        self._style = style
        self._cleanup = ExitStack()
        self._control: Control | None = None
        self._reporter: Reporter | None = None
        self._recorder: Recorder | None = None
        self._elapsed: list[int] = []
        self._command: Command | None = None
        #: Whether we ended the command because the intervals asked for were done.
        self._dismissed = False

    def perform(self) -> int:
        """Returns the exit status."""
        options = self._options
        with self._cleanup as cleanup:
            if options.control:
                from pmuctl._cli.stat.control import Control

                self._control = cleanup.enter_context(closing(Control(options.control)))
            self._launcher = cleanup.enter_context(Launcher(options.run_as))
            self._interrupts = cleanup.enter_context(Interrupts())
            cleanup.callback(self._dismiss_command)
            status = self._repeat()
            verdict = self._reporter.verdict() if self._reporter else 0
            return status or verdict or int(bool(self._reporter and self._reporter.write_failed))

    def _repeat(self) -> int:
        options, interrupts = self._options, self._interrupts
        status = 0
        for number in range(options.repeat) if options.repeat else itertools.count():
            if options.repeat > 1 and not options.quiet and os.isatty(STDERR):
                # The cursor goes back to the start, so that other output overwrites this.
                write(STDERR, f"\x1b[K[run {number + 1} of {options.repeat}]\r")
            self._run_shell("--pre", options.pre)
            if options.sync:
                os.sync()
            if not interrupts.received:
                self._run_once()
            last = number + 1 == options.repeat or interrupts.received
            if last or not options.repeat:
                self._print_totals()
            latest = self._finish_command()
            status = status or latest
            self._run_shell("--post", options.post)
            if interrupts.received:
                self._print_totals()
                ended_by_itself = self._command is not None and options.repeat == 1
                return status if ended_by_itself else 128 + interrupts.received
        return status

    def _run_shell(self, flag: str, script: str | None) -> None:
        if script:
            with self._launcher.hold_shell(script) as command:
                command.start()
                self._interrupts.let_end(command)
            if command.status and not self._interrupts.received:
                self._print_totals()
                raise CommandError(
                    f"the {flag} command failed with status {command.status}", status=command.status
                )

    def _run_once(self) -> None:
        options, request = self._options, self._request
        target = request.target
        command = self._command = self._launcher.hold(options.command) if options.command else None
        if command is not None and not target.processes and not target.threads:
            processes = (command.pid,) if target.start_on_exec else ()
            target = attrs.evolve(target, command=command, processes=processes)
        # A snapshot of all the system's processes has no end to wait for.
        watched = target if options.pid or options.tid else Target()
        with ExitStack() as run:
            ending = run.enter_context(closing(Ending(watched, command)))
            meter = Meter(
                self._catalog,
                request.query.events,
                target,
                aggregation=request.aggregation,
                scale=options.scale,
            )
            run.callback(meter.close)
            reporter = self._begin(meter, request.query.sheet(meter))
            if options.record is not None:
                self._begin_recording(meter)
            timeline = self._timeline(meter, ending)
            meter.start(counting=not options.delay)
            reporter.note(_troubles(meter, self._sheet))
            if self._interrupts.received:
                self._dismiss_command()
                self._command = None
                return
            if command is not None:
                command.start()
            self._count(meter, timeline, reporter)

    def _begin(self, meter: Meter, sheet: Sheet) -> Reporter:
        """Opens the output only now, so that a mistake found earlier leaves an old file whole."""
        options, self._sheet = self._options, sheet
        self._refuse_if_hopeless(meter, sheet)
        if self._reporter is None:
            self._reporter = Reporter(
                options, self._style, open_destination(options, self._cleanup)
            )
            if (options.pid or options.tid) and (options.all_cpus or options.cpu):
                self._reporter.remark("-p and -t override -a and -C")
        self._reporter.begin_run(sheet)
        self._reporter.note(_troubles(meter, sheet))
        if self._style.form == "human" or options.verbose:
            self._reporter.note(
                (sheet.rows[n].name, "narrowed", why) for n, why in meter.narrowings()
            )
        if options.verbose:
            for event in meter.events:
                encoding = f"type {event.type:#x}, config {event.config:#x}"
                self._reporter.remark(f"{event.label}: {event.pmu.name}, {encoding}")
        return self._reporter

    def _begin_recording(self, meter: Meter) -> None:
        from pmuctl._cli.stat.recording import start_recorder
        from pmuctl._record.writer import setup_of

        options, query, target = self._options, self._request.query, self._request.target
        if self._recorder is None:
            self._recorder = start_recorder(options, self._style, title(options, target))
            self._cleanup.callback(self._recorder.close)
        self._recorder.begin_run(setup_of(self._catalog, query, target, meter, self._sheet))

    def _refuse_if_hopeless(self, meter: Meter, sheet: Sheet) -> None:
        query = self._request.query
        if len(meter.hopeless) < len(meter.rows):
            return
        reasons: list[Trouble] = [
            (meter.rows[n].name, "", why) for n, why in meter.hopeless.items()
        ]
        undefined = [
            (f.row.name, "", f.formula.missing) for f in sheet.figures if f.formula.missing
        ]
        needs_no_event = [f for f in sheet.figures if not f.input_rows and not f.formula.missing]
        if needs_no_event or not (reasons or undefined or (query.book and not query.rules)):
            return
        *earlier, last = Notes().news([*reasons, *undefined]) or ["nothing here can be measured"]
        self._options.reasons_given.update(why.reason for _, _, why in reasons)
        for line in earlier:
            say(line)
        if query.rules:
            say(last)
            rules = ", ".join(dict.fromkeys(f"'{rule.formula.expression}'" for rule in query.rules))
            raise CommandError(f"assertion {rules} failed: no data", status=ASSERTION_FAILED)
        raise NotCountedError(last)

    def _timeline(self, meter: Meter, ending: Ending) -> Timeline:
        timeline = Timeline(meter, ending, self._options.interval)

        def on_signal() -> None:
            self._interrupts.drain()
            if self._interrupts.received:
                timeline.stop()

        timeline.watch(self._interrupts.descriptor, on_signal)
        if self._control is not None:
            self._control.attach(timeline, meter)
        return timeline

    def _count(self, meter: Meter, timeline: Timeline, reporter: Reporter) -> None:
        options, command = self._options, self._command
        delay = max(options.delay, 0)
        if delay:
            timeline.after(delay, meter.enable)
        if options.timeout:
            timeline.after(delay + options.timeout, timeline.stop)

        self._dismissed = False
        for number, tick in enumerate(timeline.ticks(options.interval_count or None), 1):
            self._publish(tick, reporter)
            self._dismissed = number == options.interval_count
        if command is not None and command.poll() is None:
            if not self._interrupts.received:
                command.send_signal(signal.SIGTERM)
            self._interrupts.let_end(command, _GRACE)
        if not self._dismissed:
            self._publish(meter.tick(), reporter)
        total = meter.total()
        self._elapsed.append(total.duration_ns if delay and not self._control else total.time_ns)
        reporter.end_run(total)
        if self._recorder is not None:
            from pmuctl._cli.stat.recording import end_of

            own_times = self._request.target.start_on_exec
            end = end_of(self._elapsed[-1], command, own_times=own_times, dismissed=self._dismissed)
            self._recorder.end_run(end)

    def _publish(self, tick: Tick, reporter: Reporter) -> None:
        if self._recorder is not None:
            self._recorder.tick(tick)
        if self._options.interval:
            reporter.interval(tick)

    def _print_totals(self) -> None:
        if self._reporter is None or not self._elapsed:
            return
        if self._options.repeat > 1 and not self._options.quiet and os.isatty(STDERR):
            write(STDERR, "\x1b[K")
        usage = self._command and self._request.target.start_on_exec and self._command.usage
        self._reporter.totals(
            title(self._options, self._request.target), self._elapsed, usage[:2] if usage else None
        )
        self._elapsed = []

    def _finish_command(self) -> int:
        if self._command is None:
            return 0
        self._interrupts.let_end(self._command)
        status = self._command.wait()
        return 0 if self._dismissed and status == 128 + signal.SIGTERM else status

    def _dismiss_command(self) -> None:
        """Leaves no child behind, whatever went wrong."""
        if self._command is not None:
            self._command.send_signal(signal.SIGTERM)
            self._interrupts.let_end(self._command, _GRACE)
            self._command.close()


def _troubles(meter: Meter, sheet: Sheet) -> list[Trouble]:
    shown: list[tuple[int, Missing]] = [t for t in meter.troubles() if not sheet.rows[t[0]].hidden]
    return [(sheet.rows[number].name, "", why) for number, why in shown]


def title(options: argparse.Namespace, target: Target) -> str:
    if options.pid or options.tid:
        kind, ids = ("process", options.pid) if options.pid else ("thread", options.tid)
        return f"{kind} id '{','.join(map(str, ids))}'"
    if options.cpu:
        from pmuctl._formats.listing import cpu_list

        return f"'CPU(s) {cpu_list(options.cpu)}'"
    return f"'{' '.join(options.command)}'" if target.start_on_exec else "'system wide'"
