"""Count events over a command, a process or the system.

pmuctl stat -e task-clock,smart_data_units_written -- make
pmuctl stat -I 1000 -M nvme_thermal -x,
"""

from __future__ import annotations

import argparse
import os
from contextlib import ExitStack, closing

from pmuctl._cli.arguments import GATE_FAILED, PIPE_CLOSED
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import settings
from pmuctl._cli.output import STDERR
from pmuctl._cli.printer import Printer
from pmuctl._cli.progress import RunCounter
from pmuctl._cli.stat.files import Files
from pmuctl._cli.stat.options import add_arguments, check
from pmuctl._cli.stat.refusal import Refusal
from pmuctl._cli.stat.request import Request, aimed_host
from pmuctl._formats.notes import no_number
from pmuctl._measure.meter import Meter
from pmuctl._measure.timeline import Timeline
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.stream import Consumer, feed, summarised
from pmuctl._results.table import Table
from pmuctl._sources.runner import Runner
from pmuctl._sources.runs import Runs

__all__ = ["add_arguments", "aimed_host", "run", "settings"]


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    if options.subcommand == "report":
        from pmuctl._cli.stat.subcommands import report

        return report(options, messages)
    check(options)
    with ExitStack() as cleanup:
        files = Files(options, messages, cleanup)
        request = Request(options, catalog)
        spec, query = request.spec, request.query
        printer = Printer(request.style, files.counts, messages)
        remarks = _Remarks(request, messages)
        consumers: list[Consumer] = [Refusal(query, messages), files]
        if options.repeat > 1 and not options.quiet and os.isatty(STDERR):
            consumers.append(RunCounter(options.repeat, messages))
        extensions = [remarks.attach]
        if files.recording is not None:
            from pmuctl._record.writer import Recorder

            header = request.header()._replace(**(files.process._asdict() if files.process else {}))
            consumers.append(recorder := Recorder(header, query, files.record))
            extensions.append(recorder.attach)
        consumers += [printer, remarks]
        gates = None
        if query.rules:
            from pmuctl._results.gates import Gates

            consumers.append(gates := Gates())
        if options.control:
            from pmuctl._cli.stat.control import Control

            control = cleanup.enter_context(closing(Control(options.control, messages)))
            extensions.append(control.attach)

        runner = Runner(spec.user, extensions, messages.note, messages.say, messages.announce)
        cleanup.enter_context(runner)
        runs = Runs(runner, spec)
        cleanup.callback(runs.stream.close)
        pipe = _ClosedPipe(options, runs, files.recording_path)
        for output in filter(None, (files.counts, messages.output)):
            output._on_closed_pipe = pipe.note
        feed(summarised(runs.stream, spec.repeat, each_run=not spec.repeat), consumers)
        for remark in request.unmatched():
            messages.say(remark)
        failures = gates.failures() if gates else []
        for failure in failures:
            messages.say(failure)
        is_first = files.process is not None and files.process.rank == 0
        if is_first and files.counts is None and not options.quiet:
            import shlex

            messages.say(f"when the job has ended: pmuctl report {shlex.quote(options.record_dir)}")
    return runs.status or GATE_FAILED * bool(failures) or pipe.status or int(printer.write_failed)


class _Remarks(Consumer):
    """What the user should know before a long run, and not only after it."""

    def __init__(self, request: Request, messages: Messages) -> None:
        self._messages = messages
        self._remarks = list(request.remarks)
        for event in request.query.events if messages.verbose else ():
            encoding = f"type {event.type:#x}, config {event.config:#x}"
            self._remarks.append(f"{event.label}: {event.pmu.name}, {encoding}")

    def start(self, table: Table) -> None:
        self._rows = table.events
        while self._remarks:
            self._messages.note(self._remarks.pop(0))

    def attach(self, timeline: Timeline, meter: Meter) -> None:
        def explain_baselines() -> None:
            failing = meter.failing()
            failed = ((row, failing[n]) for n, row in enumerate(self._rows) if n in failing)
            self._messages.explain(
                (row.name, no_number(why)) for row, why in failed if not (row.hidden or why.pending)
            )

        timeline.after(0, explain_baselines)


class _ClosedPipe:
    """When the reader of our output leaves, the command is not to notice."""

    def __init__(self, options: argparse.Namespace, runs: Runs, recording: str | None) -> None:
        self.status = 0
        self._runs = runs
        self._paths = recording, options.output
        self._must_see_end = options.command and (
            options.post or options.timeout or options.interval_count
        )

    def note(self) -> None:
        self.status = PIPE_CLOSED
        if any(os.path.isfile(path or "") for path in self._paths):
            return
        if not self._must_see_end:
            self._runs.runner.leave_running()
            raise BrokenPipeError
        self._runs.repeat_no_more()
