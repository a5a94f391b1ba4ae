"""Carries `pmuctl sample` out: fork, open, exec, print, and end as `stat` does."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack

from pmuctl import Catalog, Interrupts, Launcher, Missing, Output, PmuctlError, chosen_target, say
from pmuctl_kernel_pe._sample.output import Columns, Json, row_names
from pmuctl_kernel_pe._sample.records import Record, Summary, ThreadSummary
from pmuctl_kernel_pe._sample.sampler import Sampler, sample

#: After a signal: the seconds until it is passed on to the command, and until sampling stops.
_PASS_ON, _GRACE = 0.1, 1.0


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    argv = options.command[options.command[:1] == ["--"] :]
    if not options.event:
        raise PmuctlError("no event is named", "add -e, as in -e '{cpu-clock,page-faults}:S'")
    target, output = chosen_target(options, catalog.host), Output(options.output)
    events = catalog.resolve(*options.event)
    with ExitStack() as cleanup:
        launcher = cleanup.enter_context(Launcher())
        interrupts = cleanup.enter_context(Interrupts())
        command = launcher.hold(argv) if argv else None
        if command is not None:
            cleanup.callback(interrupts.dismiss, command)
        with sample(
            *events,
            period=options.count,
            frequency=options.freq,
            command=command,
            target=target,
            buffer_size=options.mmap_pages,
            catalog=catalog,
        ) as sampler:
            cleanup.enter_context(output)
            if interrupts.received:
                return 128 + interrupts.received
            try:
                _print_all(options, sampler, interrupts, output)
            except BrokenPipeError:
                if command is not None:
                    command.detach()
                raise
        if command is None:
            return 128 + interrupts.received if interrupts.received else 0
        interrupts.let_end(command)
        return command.wait()


def _print_all(
    options: argparse.Namespace, sampler: Sampler, interrupts: Interrupts, output: Output
) -> None:
    names = row_names(sampler.events, sampler.outcomes)
    _explain_members(sampler, names)
    form = (Json if options.json_output else Columns)(names.values())
    if sampler.command is not None:
        sampler.command.start()
    notes_said = 0
    for records in _until_interrupted(sampler, interrupts):
        if options.summary_only:
            records = [each for each in records if isinstance(each, (ThreadSummary, Summary))]
        output.write("".join(map(form.format, records)))
        for note in sampler.notes[notes_said:]:
            say(note)
        notes_said = len(sampler.notes)
        if records and isinstance(records[-1], Summary):
            _explain_gaps(records[-1])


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
