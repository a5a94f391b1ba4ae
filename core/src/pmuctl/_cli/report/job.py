"""`report DIR`: a job by host, its total, and its straggler."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import closing

from pmuctl._api.errors import UsageError
from pmuctl._api.text import printable
from pmuctl._cli.arguments import GATE_FAILED
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import format_style
from pmuctl._cli.output import STDOUT, Output
from pmuctl._cli.printer import Printer
from pmuctl._cli.progress import Progress
from pmuctl._formats.job.hosts import HostTable, straggler_line
from pmuctl._formats.job.rows import result_rows, straggler_rows
from pmuctl._formats.style import Style
from pmuctl._record.folder import Job, open_job
from pmuctl._record.job import JobResults, Result
from pmuctl._record.replay import Additions
from pmuctl._results.job_gates import JobGates
from pmuctl._results.straggler import straggler
from pmuctl._results.stream import RunEnd, Summary

#: By their names among the options.
_FOR_ONE_FILE = {
    "html": "--html",
    "perfetto": "--perfetto",
    "start": "--from",
    "end": "--to",
    "metric_only": "--metric-only",
    "table": "--table",
}
_WIDTH_IN_A_FILE = 120
_MOST_FLAWS = 10


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for a folder from stat --record-dir").add_argument
    add("--job", metavar="ID", help="only this job, if the folder has several")
    add("--all-hosts", action="store_true", help="leave no host and no column out of the table")


def refuse_job_arguments(options: argparse.Namespace) -> None:
    """For when the path is a file."""
    if options.job is not None or options.all_hosts:
        flag = "--all-hosts" if options.all_hosts else "--job"
        raise UsageError(f"{flag} is for a folder of recordings", "see 'pmuctl stat --record-dir'")


def report_job(options: argparse.Namespace, messages: Messages) -> int:
    for name, flag in _FOR_ONE_FILE.items():
        if (given := getattr(options, name, None)) is not None and given is not False:
            raise UsageError(f"{flag} is for one recording", f"name a file in {options.file}")
    style = format_style(options, summary=False)
    additions = Additions.of(options.metrics, options.rules, options.metrics_file)
    job = open_job(options.file, options.job)
    results, gates = JobResults(job, additions, options.phase), JobGates()
    hosts, style = _judged(results, gates, messages), _fitted(style, job)
    if style.form == "human":
        total, remarks = _show_for_people(results, hosts, style, options, messages), []
    else:
        total, remarks = _show_rows(results, hosts, style), _flaws(results, options)
        # Notes must not be mistaken for rows.
        messages.prefix = "# " * Output()._is_stderr()
    failures = gates.failures(total.views, total.flaw)
    for remark in (*results.notes(), *remarks, *gates.notes, *failures):
        messages.say(remark)
    return GATE_FAILED * bool(failures)


def _flaws(results: JobResults, options: argparse.Namespace) -> list[str]:
    flaws = results.flaws[: None if options.all_hosts else _MOST_FLAWS]
    if more := len(results.flaws) - len(flaws):
        flaws.append(f"--all-hosts shows {more:,} more reasons")
    return [f"the total is partial: {flaw}" for flaw in flaws]


def _fitted(style: Style, job: Job) -> Style:
    headers = [member.header for member in job.members]
    apart = next((each for each in headers if each.aggregation != "global"), headers[0])
    return style._replace(
        title=f"{_count(len(headers), 'rank')} on {_count(len(job.machines), 'host')}",
        aggregation=apart.aggregation,  # type: ignore[arg-type]
        cgroups=any(header.cgroups for header in headers),
        each_cgroup=all(header.each_cgroup for header in headers),
        phases=any(header.phases for header in headers),
        hide_zero=style.hide_zero or all(header.hide_zero for header in headers),
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _judged(results: JobResults, gates: JobGates, messages: Messages) -> Iterator[Result]:
    done, count = 0, len(results.job.machines)
    with closing(Progress(lambda: done / count, messages, wanted=True)) as progress:
        for host in results.hosts():
            if host.host is not None:
                gates.add_host(host.host, host.views)
            done += 1
            progress.show()
            yield host


def _show_rows(results: JobResults, hosts: Iterator[Result], style: Style) -> Result:
    # Nothing is written before the total, which may still refuse an option.
    texts = [result_rows(host, style) for host in hosts]
    texts.append(result_rows(total := results.total(), style))
    if found := straggler(results.times):
        texts.append(straggler_rows(found, total.flaw, style))
    for text in texts:
        Output().write(text)
    return total


def _show_for_people(
    results: JobResults,
    hosts: Iterator[Result],
    style: Style,
    options: argparse.Namespace,
    messages: Messages,
) -> Result:
    width = (os.isatty(STDOUT) and os.get_terminal_size(STDOUT).columns) or _WIDTH_IN_A_FILE
    table = HostTable(everything=options.all_hosts, width=width, unicode=style.unicode)
    for host in hosts:
        table.add(host)
    total, output = results.total(), Output()
    header = results.job.members[0].header
    job = f", job {header.job_id}" * bool(header.job_id)
    phase = f", phase {options.phase}" * bool(options.phase)
    heading = printable(f"{style.title}{job}{phase}{f': {header.title}' * bool(header.title)}")
    heading = heading if len(heading) <= width else f"{heading[: width - 3]}..."
    output.write(f"{heading}\n\n{table.text(total)}")
    output.write("".join(f"T{printable(flaw[1:])}\n" for flaw in _flaws(results, options)))
    view = total.views[""]
    phases = [each for phase, each in total.views.items() if phase and each is not view]
    printer = Printer(style._replace(title=f"the total of {style.title}"), output, messages)
    printer.start(view.table)
    printer.summary(Summary(view, [RunEnd(view, total.ended)], phases=phases))
    if found := straggler(results.times):
        output.write(straggler_line(found, is_partial=bool(total.flaw)))
    return total
