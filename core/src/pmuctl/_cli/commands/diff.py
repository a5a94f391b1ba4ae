"""Compare recordings with the first of them.

Recordings made with -r get 95% confidence intervals. A limit that is exceeded, or that has no
data, exits with 3.
"""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from pmuctl._api.errors import UsageError
from pmuctl._api.text import some_of
from pmuctl._cli.compare.results import add_result_arguments, check_result_arguments, present
from pmuctl._cli.messages import Messages
from pmuctl._cli.progress import Progress
from pmuctl._formats.comparison.records import diff_records
from pmuctl._record.reader import Recording
from pmuctl._record.replay import Additions, Excerpt, Replay
from pmuctl._record.schema import Header
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.sides import Side
from pmuctl._results.stream import RunEnd, feed, summarised


def _command(header: Header) -> str:
    return shlex.join(header.command) or header.title


def _target(header: Header) -> str:
    is_other = header.title.startswith(("'system wide'", "'CPU(s) ", "process id ", "thread id "))
    return header.title.partition(" id '")[0].strip("'") if is_other else "a command"


_FACTS: dict[str, Callable[[Header], str | None]] = {
    "hosts": lambda header: header.host.get("name"),
    "kernels": lambda header: header.host.get("kernel"),
    "CPU architectures": lambda header: header.host.get("machine"),
    "CPUs": lambda header: header.host.get("cpu"),
    "numbers of CPUs": lambda header: header.host.get("cpus"),
    "commands": _command,
    "targets": _target,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="A", help="the recording to compare against")
    add("after", metavar="B", nargs="+", help="the new recordings")
    add("-M", "--metrics", action="append", default=[], metavar="METRIC", help="as for stat")
    add("--metrics-file", action="append", default=[], metavar="FILE", help="as for stat")
    add_result_arguments(parser)


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    check_result_arguments(options, "diff")
    additions = Additions.of(options.metrics, (), options.metrics_file)
    limited = [limit.name for limit in options.limits]
    paths = [options.before, *options.after]
    sides = [Side(path, f"the command of {path}", limited) for path in paths]
    headers = [_load(side, additions, options.phase, messages) for side in sides]
    commands = list(map(_command, headers))
    notices = list(_differences(paths, headers))
    if not options.phase:
        partly = [side.name for side in sides if any(map(_was_paused, side.last.runs))]
        notices += [f"counting was off for part of the time in {some_of(partly)}"] * bool(partly)
    return present(options, sides, notices, lambda r: diff_records(r, sides, commands), messages)


def _load(side: Side, additions: Additions, phase: str, messages: Messages) -> Header:
    with (
        Recording(side.name) as recording,
        closing(Progress(recording.progress, messages, wanted=True)) as progress,
    ):
        replay = Replay(recording, additions, Excerpt(phase) if phase else None)
        try:
            feed(summarised(replay, recording.header.repeat), [progress, side])
        except UsageError as error:
            if not phase or side.name in error.reason:
                raise
            raise UsageError(f"{side.name}: {error.reason}", error.remedy) from None
    if replay.notice:
        messages.say(replay.notice)
    if side.last.left_out:
        messages.say(f"{side.name}: {side.last.omission()}")
    if status := side.last.failed_status:
        messages.say(f"{side.name}: the command failed, with the status {status}")
    return recording.header


def _was_paused(run: RunEnd) -> bool:
    """As with `-D` or `--control`."""
    return run.total.duration_ns < 0.99 * run.total.time_ns


def _differences(paths: Sequence[str], headers: Sequence[Header]) -> Iterator[str]:
    for what, fact_of in _FACTS.items():
        where: dict[str, list[str]] = {}
        for path, header in zip(paths, headers, strict=True):
            if fact := fact_of(header):
                where.setdefault(fact, []).append(path)
        if len(where) > 1:
            each = [f"{fact:.200} in {some_of(those, 2)}" for fact, those in where.items()]
            yield f"the {what} differ: {'; '.join(each[:4])}{'; ...' * bool(each[4:])}"
