"""Compare the totals of two recordings.

Recordings made with -r get 95% confidence intervals. A limit that is exceeded, or that has no
data, exits with 3.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

from pmuctl._cli.output import UNICODE, say, show
from pmuctl._cli.replaying import Replay
from pmuctl._cli.stat.reporter import ASSERTION_FAILED
from pmuctl._formats.text import to_json
from pmuctl._record import compare_text
from pmuctl._record.compare import Side, compare
from pmuctl._record.limits import Limit, breaches
from pmuctl._record.reader import Recording
from pmuctl._record.replay import RunEnd, RunStart
from pmuctl._resolve.catalog import Catalog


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


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    before, after = _load(options.before, options), _load(options.after, options)
    changes = compare(before, after)
    if options.json:
        show("".join(to_json(compare_text.as_record(change)) + "\n" for change in changes))
    else:
        show(compare_text.as_text(changes, before, after, unicode=UNICODE))
    failures = [
        text for limit in options.limits for text in breaches(limit, changes, before, after)
    ]
    for failure in failures:
        say(failure)
    return ASSERTION_FAILED if failures else 0


def _load(path: str, options: argparse.Namespace) -> Side:
    side = Side(path)
    with Recording(path) as recording:
        replay = Replay(recording, options, bar=True)
        for item in replay:
            if isinstance(item, RunStart):
                start = item
            elif isinstance(item, RunEnd):
                side.add(start, item)
    if replay.notice:
        say(replay.notice)
    return side
