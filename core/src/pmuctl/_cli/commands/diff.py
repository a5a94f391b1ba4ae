"""Compare the totals of two recordings.

Recordings made with -r get 95% confidence intervals. A limit that is exceeded, or that has no
data, exits with 3.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from contextlib import closing

from pmuctl._cli.arguments import GATE_FAILED
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import UNICODE, show
from pmuctl._cli.progress import Progress
from pmuctl._formats import diff
from pmuctl._formats.text import to_json
from pmuctl._record.reader import Recording
from pmuctl._record.replay import Additions, Replay
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.compare import Side, compare
from pmuctl._results.limits import Limit, breaches
from pmuctl._results.stream import feed, summarised


def _limit(direction: int) -> Callable[[str], Limit]:
    def convert(text: str) -> Limit:
        try:
            return Limit.parse(text, direction)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="A", help="the recording to compare against")
    add("after", metavar="B", help="the new recording")
    for flag, direction, verb in ("--max-increase", 1, "rise"), ("--max-decrease", -1, "fall"):
        add(
            flag,
            dest="limits",
            action="append",
            default=[],
            type=_limit(direction),
            metavar="NAME=5%",
            help=f"how far a row may {verb}: a percentage, or an amount in its unit",
        )
    add("-M", "--metrics", action="append", default=[], metavar="METRIC", help="as for stat")
    add("--metrics-file", action="append", default=[], metavar="FILE", help="as for stat")
    add("-j", "--json", action="store_true", help="one JSON object per row")


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    additions = Additions.of(options.metrics, (), options.metrics_file)
    limited = [limit.name for limit in options.limits]
    before, after = Side(options.before, limited), Side(options.after, limited)
    for side in before, after:
        _load(side, additions, messages)
    changes = compare(before, after)
    if options.json:
        show("".join(to_json(diff.as_record(change)) + "\n" for change in changes))
    else:
        show(diff.as_text(changes, before, after, unicode=UNICODE))
    failures = [
        text for limit in options.limits for text in breaches(limit, changes, before, after)
    ]
    for failure in failures:
        messages.say(failure)
    return GATE_FAILED if failures else 0


def _load(side: Side, additions: Additions, messages: Messages) -> None:
    with (
        Recording(side.path) as recording,
        closing(Progress(recording.progress, messages, wanted=True)) as progress,
    ):
        replay = Replay(recording, additions)
        feed(summarised(replay, recording.header.repeat), [progress, side])
    if replay.notice:
        messages.say(replay.notice)
    if side.last.left_out:
        messages.say(f"{side.path}: {side.last.omission()}")
    if status := side.last.failed_status:
        messages.say(f"{side.path}: the command failed, with the status {status}")
