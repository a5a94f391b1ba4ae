"""Carries `pmuctl sample` out: fork, open, exec, print, and end as `stat` does."""

from __future__ import annotations

import argparse
import gc
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pmuctl import Catalog, Interrupts, Launcher, Missing, Output, PmuctlError, chosen_target, say
from pmuctl_kernel_pe._sample.output import Columns, Json, row_names
from pmuctl_kernel_pe._sample.records import Record, Summary, ThreadSummary
from pmuctl_kernel_pe._sample.request import Request
from pmuctl_kernel_pe._sample.sampler import Sampler, sample_for_command_line

if TYPE_CHECKING:
    from pmuctl_kernel_pe._sample.perf_data.recorder import Recorder

#: After a signal: the seconds until it is passed on to the command, and until sampling stops.
_PASS_ON, _GRACE = 0.1, 1.0
#: Records form no cycles, yet Python's own threshold spends a tenth of our time looking for some.
_GC_THRESHOLD = 200_000


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    argv = options.command[options.command[:1] == ["--"] :]
    if not options.event:
        raise PmuctlError("no event is named", "add -e, as in -e '{cpu-clock,page-faults}:S'")
    target, output = chosen_target(options, catalog.host), Output(options.output)
    events = catalog.resolve(*options.event)
    with ExitStack() as cleanup:
        cleanup.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GC_THRESHOLD)
        launcher = cleanup.enter_context(Launcher())
        interrupts = cleanup.enter_context(Interrupts())
        command = launcher.hold(argv) if argv else None
        if command is not None:
            cleanup.callback(interrupts.dismiss, command)
        recorder = _open_recorder(options, cleanup)
        request = Request(
            catalog,
            events,
            options.count,
            options.freq,
            options.mmap_pages,
            call_chains=options.call_chains,
            side_band=recorder is not None,
        )
        with sample_for_command_line(catalog, request, target, command, recorder) as sampler:
            cleanup.enter_context(output)
            if interrupts.received:
                return 128 + interrupts.received
            try:
                _print_all(options, sampler, recorder, interrupts, output)
            except BrokenPipeError:
                if command is not None:
                    command.detach()
                raise
        failed = int(recorder is not None and recorder.failure is not None)
        if command is None:
            return failed or (128 + interrupts.received if interrupts.received else 0)
        interrupts.let_end(command)
        return command.wait() or failed


def _open_recorder(options: argparse.Namespace, cleanup: ExitStack) -> Recorder | None:
    if options.perf_data is None:
        return None
    from pmuctl_kernel_pe._sample.perf_data.file import File
    from pmuctl_kernel_pe._sample.perf_data.recorder import Recorder

    return Recorder(File(options.perf_data, options.output, cleanup))


def _print_all(
    options: argparse.Namespace,
    sampler: Sampler,
    recorder: Recorder | None,
    interrupts: Interrupts,
    output: Output,
) -> None:
    names = row_names(sampler.events, sampler.outcomes)
    _explain_members(sampler, names)
    columns = names.values()
    form = Json(columns) if options.json_output else Columns(columns, options.call_chains)
    if sampler.command is not None:
        sampler.command.start()
    if recorder:
        sampler.notes += recorder.file.publish()
    notes_said = 0
    for records in _until_interrupted(sampler, interrupts):
        if recorder and recorder.failure:
            sampler.stop()  # the command goes on
        if options.summary_only or recorder:
            records = [each for each in records if isinstance(each, (ThreadSummary, Summary))]
        output.write("".join(map(form.format, records)))
        for note in sampler.notes[notes_said:]:
            say(note)
        notes_said = len(sampler.notes)
        if records and isinstance(records[-1], Summary):
            _explain_gaps(records[-1])
    for note in recorder.finish() if recorder else ():
        say(note)


def _until_interrupted(sampler: Sampler, interrupts: Interrupts) -> Iterator[list[Record]]:
    """A command that is interrupted gets a moment to end, and is sampled while it does."""
    interrupted_at = None
    for records in sampler.batches():
        yield records
        if interrupts.received:
            interrupted_at = interrupted_at or time.monotonic()
            waited = time.monotonic() - interrupted_at
            if sampler.command is None or waited >= _GRACE:
                sampler.stop()
            elif waited >= _PASS_ON:
                interrupts.let_end(sampler.command, 0.01)


def _explain_members(sampler: Sampler, names: dict[str, str]) -> None:
    sharing: dict[str, list[str]] = {}
    for label, why in sampler.outcomes.items():
        state = ""
        if isinstance(why, Missing):
            state = "not supported: " if why.unsupported else "not counted: "
        text = state + "; ".join(filter(None, (why.reason, why.remedy)))
        sharing.setdefault(text, []).append(names[label])
    for text, members in sharing.items():
        say(f"{', '.join(members)}: {text}")


def _explain_gaps(summary: Summary) -> None:
    if summary.lost:
        say(f"{summary.lost} records were lost; sample less often, or enlarge the buffer with -m")
    if summary.throttled:
        say(
            f"the kernel throttled sampling {summary.throttled} times, and counts may leave that "
            "time out; sample less often"
        )
    if not summary.samples and not summary.lost:
        say("there are no samples; run for longer, lower -c or raise -F")
