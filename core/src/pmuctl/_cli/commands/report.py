"""Print a recording as stat printed it, or draw it as a page of charts.

No plugin is needed. -M and --assert add to what was recorded.
"""

from __future__ import annotations

import argparse
import os
from typing import cast

from pmuctl._cli.arguments import UsageError
from pmuctl._cli.extras import require_extra
from pmuctl._cli.output import STDOUT, replace_file, say
from pmuctl._cli.replaying import Replay
from pmuctl._cli.stat.options import add_expression_arguments, add_format_arguments, format_style
from pmuctl._cli.stat.reporter import ASSERTION_FAILED, Reporter
from pmuctl._formats.style import Style
from pmuctl._measure.rows import Aggregation
from pmuctl._measure.tick import Tick
from pmuctl._measure.totals import mean_of_runs
from pmuctl._record.reader import Recording, is_recording
from pmuctl._record.replay import RunEnd, RunStart
from pmuctl._record.schema import Header
from pmuctl._record.series import Collector
from pmuctl._resolve.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a recording, from stat --record")
    add_expression_arguments(parser)
    add_format_arguments(parser)
    parser.add_argument("--summary-only", action="store_true", help="the totals, without intervals")
    parser.add_argument("--html", metavar="OUT", help="write a page that works offline instead")


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    if options.html:
        require_extra("html")
        if is_recording(options.html):
            raise UsageError(
                f"--html would replace the recording {options.html}", "name a new file"
            )
    with Recording(options.file) as recording:
        header = recording.header
        options.summary = options.summary or options.summary_only or header.summary
        reporter = Reporter(options, _style(options, header), None if options.html else STDOUT)
        silent = options.html or options.summary_only
        replay = Replay(recording, options, bar=bool(silent) or not os.isatty(STDOUT))
        charts = Collector(header.interval) if options.html else None
        start, ends = _play(options, header, replay, reporter, charts)
    if replay.notice:
        say(replay.notice)
    if charts is not None:
        notices = [*filter(None, [replay.notice]), *reporter.failures()]
        _write_page(options.html, header, start, ends, charts, notices)
    reporter.verdict()
    # The recorded rules had their say in the run's own exit status.
    return ASSERTION_FAILED if reporter.failures(options.rules) else int(reporter.write_failed)


def _style(options: argparse.Namespace, header: Header) -> Style:
    style = format_style(options)
    return style._replace(
        aggregation=cast(Aggregation, header.aggregation),
        intervals=bool(header.interval),
        repeats=header.repeat > 1,
        cgroups=header.cgroups,
        hide_zero=style.hide_zero or header.hide_zero,
    )


def _play(
    options: argparse.Namespace,
    header: Header,
    replay: Replay,
    reporter: Reporter,
    charts: Collector | None,
) -> tuple[RunStart, list[RunEnd]]:
    """Returns the last run's start, and the ends of the runs that have its rows."""
    ends: list[RunEnd] = []
    start = ended = None
    for item in replay:
        if isinstance(item, Tick):
            if header.interval:
                reporter.interval(item, show=not options.summary_only)
            if charts is not None:
                charts.add(item)
        elif isinstance(item, RunStart):
            start = item
            _begin(options, reporter, start)
            if charts is not None:
                charts.begin_run(start.sheet)
        else:
            assert start is not None
            if ended is not None and len(ended.sheet.rows) != len(start.sheet.rows):
                ends.clear()
            ended = start
            ends = [*ends, item] if header.repeat > 1 else [item]
            reporter.end_run(item.total)
            if not header.repeat:
                _print_totals(reporter, header, ends)
    _print_totals(reporter, header, ends)
    assert ended is not None
    return ended, ends


def _begin(options: argparse.Namespace, reporter: Reporter, start: RunStart) -> None:
    if options.metric_only and not start.sheet.figures:
        raise UsageError("--metric-only needs a metric", "add -M")
    reporter.begin_run(start.sheet)
    rows = start.sheet.rows
    reporter.note(
        (rows[number].name, state if state == "narrowed" else "", why)
        for number, state, why in start.setup.remarks
        if why and not rows[number].hidden
    )


def _print_totals(reporter: Reporter, header: Header, ends: list[RunEnd]) -> None:
    last = ends[-1].end
    cpu_seconds = None
    if last is not None and last.user_seconds is not None and last.system_seconds is not None:
        cpu_seconds = last.user_seconds, last.system_seconds
    reporter.totals(header.title, [end.elapsed_ns for end in ends], cpu_seconds)


def _write_page(
    path: str,
    header: Header,
    start: RunStart,
    ends: list[RunEnd],
    charts: Collector,
    notices: list[str],
) -> None:
    from pmuctl._record.page import page

    totals = [end.total for end in ends]
    total = mean_of_runs(start.sheet.rows, totals) if totals[1:] else totals[0]
    series = list(charts.series())
    if not header.interval:
        notices.append("It was recorded without -I, so each run is a single point.")
    if charts.ticks_per_bucket > 1:
        notices.append(
            f"The charts show the least and greatest value of every {charts.ticks_per_bucket} "
            "ticks, and any gap among them."
        )
    header = header._replace(repeat=len(totals))
    replace_file(path, page(header, series, start.sheet, total, start.setup.devices, notices))
