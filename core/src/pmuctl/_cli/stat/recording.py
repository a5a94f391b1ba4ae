"""`stat --record`."""

from __future__ import annotations

import argparse
import os

from pmuctl import __version__
from pmuctl._cli.arguments import UsageError
from pmuctl._cli.output import say
from pmuctl._formats.style import Style
from pmuctl._measure.command import Command
from pmuctl._record.schema import End, Header
from pmuctl._record.writer import Recorder, refuse_existing


def check_path(options: argparse.Namespace) -> None:
    if options.output and os.path.realpath(options.output) == os.path.realpath(options.record):
        raise UsageError("-o and --record name the same file")
    if not options.force:
        refuse_existing(options.record)


def start_recorder(options: argparse.Namespace, style: Style, title: str) -> Recorder:
    prefix = "" if style.form == "human" else "# "
    recorder = Recorder(
        options.record, force=options.force, on_failure=lambda message: say(message, prefix)
    )
    recorder.begin(
        Header(
            pmuctl=__version__,
            command=options.command,
            title=title,
            interval=options.interval or None,
            repeat=options.repeat,
            aggregation=style.aggregation,
            cgroups=style.cgroups,
            summary=options.summary,
            hide_zero=style.hide_zero,
        )
    )
    return recorder


def end_of(elapsed_ns: int, command: Command | None, *, own_times: bool, dismissed: bool) -> End:
    usage = command.usage if command is not None and own_times else None
    status = None if command is None or dismissed else command.status
    return End(elapsed_ns, usage and usage.ru_utime, usage and usage.ru_stime, status)
