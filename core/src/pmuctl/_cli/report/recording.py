"""`report FILE`: one recording, printed or written to files."""

from __future__ import annotations

import argparse
import math
import os
from contextlib import ExitStack, closing
from typing import cast

from pmuctl._api.errors import UsageError
from pmuctl._api.text import some_of
from pmuctl._cli.arguments import GATE_FAILED
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import format_style
from pmuctl._cli.output import STDOUT, Output
from pmuctl._cli.printer import Printer
from pmuctl._cli.progress import Progress
from pmuctl._cli.report.files import checked_files, streamed_files
from pmuctl._cli.report.page import Page
from pmuctl._formats.style import Style
from pmuctl._measure.rows import UNSPLIT, Aggregation, Split
from pmuctl._record.reader import Recording
from pmuctl._record.replay import Additions, Excerpt, Replay
from pmuctl._record.schema import Header
from pmuctl._results.gates import Gates
from pmuctl._results.stream import Consumer, feed, summarised
from pmuctl._results.table import Table


def report_file(
    options: argparse.Namespace, output: Output | None, messages: Messages, split: Split = UNSPLIT
) -> int:
    """`split` asks for other rows than those that were recorded."""
    kinds = checked_files(options)
    with Recording(options.file) as recording, ExitStack() as cleanup:
        header = recording.header
        excerpt = _excerpt(options, header)
        style = _style(options, header, is_excerpt=excerpt is not None)
        regrouping = None
        if split != UNSPLIT:
            from pmuctl._record.places import Regrouping

            regrouping = Regrouping(header, split)
            style = style._replace(aggregation=split.aggregation)
        additions = Additions.of(options.metrics, options.rules, options.metrics_file)
        totalled = bool(kinds or style.summary or not style.intervals)
        adapt = regrouping.applied if regrouping else None
        replay = Replay(recording, additions, excerpt, adapt, totalled=totalled)
        output = None if kinds else output
        printer = Printer(style, output, messages, totals_only=options.summary_only)
        page = Page(options.html, header) if options.html else None
        gates = page.gates if page else Gates()
        streamed = streamed_files(options, recording, replay, messages, cleanup)
        silent = kinds or options.summary_only or not os.isatty(STDOUT)
        with closing(Progress(recording.progress, messages, wanted=bool(silent))) as progress:
            consumers = [
                progress,
                _NeedsMetric(style),
                printer,
                gates,
                *([page, page.charts, page.outages] if page else []),
                *streamed,
            ]
            each_run = not (header.repeat or options.html)
            feed(summarised(replay, header.repeat, each_run=each_run), consumers)
        remarks = [*filter(None, [replay.notice]), *gates.failures()]
        if regrouping and regrouping.notice:
            remarks.insert(0, regrouping.notice)
        if replay.covered and (options.start, options.end) != (None, None):
            start, end = (time / 1e9 for time in replay.covered)
            remarks.insert(0, f"this covers the intervals from {start:.3f} s to {end:.3f} s")
        if replay.unjudged and not page:  # the page lists them among its gates
            remarks.append(_not_judged(replay.unjudged))
        for file in streamed:
            file.finish(replay.notice, remarks)
        if page:
            page.write(replay, remarks)
    for remark in remarks:
        messages.say(remark)
    # The recorded assertions decided the run's own exit status, so only new ones decide this.
    return GATE_FAILED if gates.failures(options.rules) else int(printer.write_failed)


def _not_judged(rules: list[str]) -> str:
    those = some_of([f"'{rule}'" for rule in rules])
    return f"recorded assertions are not judged on a part of the run: {those}; give --assert"


def _excerpt(options: argparse.Namespace, header: Header) -> Excerpt | None:
    if (options.start, options.end) == (None, None):
        return Excerpt(options.phase) if options.phase else None
    if not header.interval:
        raise UsageError("--from and --to choose intervals, and there are none", "record with -I")
    excerpt = Excerpt(
        options.phase, options.start or 0, math.inf if options.end is None else options.end
    )
    if excerpt.end <= excerpt.start:
        raise UsageError("--to must be later than --from")
    return excerpt


def _style(options: argparse.Namespace, header: Header, *, is_excerpt: bool) -> Style:
    if options.table and header.repeat < 2:
        raise UsageError("--table needs several runs", "record with -r")
    wanted = options.summary or options.summary_only or header.summary
    style = format_style(options, summary=wanted or (is_excerpt and bool(header.interval)))
    return style._replace(
        title=header.title,
        aggregation=cast(Aggregation, header.aggregation),
        intervals=bool(header.interval),
        repeats=header.repeat > 1,
        cgroups=header.cgroups,
        each_cgroup=header.each_cgroup,
        run_table=style.run_table or header.table,
        phases=header.phases,
        hide_zero=style.hide_zero or header.hide_zero,
    )


class _NeedsMetric(Consumer):
    def __init__(self, style: Style) -> None:
        self._style = style

    def start(self, table: Table) -> None:
        if self._style.metric_only and not table.metrics:
            raise UsageError("--metric-only needs a metric", "add -M")
