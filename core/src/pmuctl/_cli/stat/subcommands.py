"""`stat record` and `stat report`: perf's spellings for making a recording and printing it."""

from __future__ import annotations

import argparse
import copy
import os
from contextlib import ExitStack

from pmuctl._api.errors import UsageError
from pmuctl._cli.arguments import command_parser
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import (
    add_destination_arguments,
    add_expression_arguments,
    add_format_arguments,
    add_place_arguments,
)
from pmuctl._cli.stat.files import counts_output
from pmuctl._measure.rows import Split
from pmuctl._record.reader import is_perf_data, is_recording

_DEFAULT_FILE = "perf.data"


def parse_subcommand(
    parser: argparse.ArgumentParser, options: argparse.Namespace, words: list[str]
) -> None:
    """Adds what follows `record` or `report` to the options that came before it."""
    options.subcommand, options.command = words[0], []
    (_parse_record if words[0] == "record" else _parse_report)(parser, options, words[1:])


def _parse_record(
    parser: argparse.ArgumentParser, options: argparse.Namespace, words: list[str]
) -> None:
    # Before `record`, -o is for the counts. After it, it is for the recording.
    counts, options.output = options.output, None
    parser.parse_args(words, options)
    if options.record is not None or options.record_dir is not None:
        raise UsageError("'stat record' names its file with -o", "leave --record[-dir] out")
    if options.output == "-":
        raise UsageError("'stat record' cannot write to standard output", "name a file or a FIFO")
    options.record = _DEFAULT_FILE if options.output is None else options.output
    options.output = counts


def _parse_report(
    parser: argparse.ArgumentParser, options: argparse.Namespace, words: list[str]
) -> None:
    own = command_parser("stat report", "Print a recording, to standard error as stat does.")
    own.usage = "pmuctl stat report [-i FILE] [OPTIONS]"
    own.add_argument(
        "-i", "--input", default=_DEFAULT_FILE, metavar="FILE", help=f"read this ({_DEFAULT_FILE})"
    )
    add_expression_arguments(own)
    add_place_arguments(own)
    output = own.add_argument_group("output")
    add_format_arguments(output)
    add_destination_arguments(output)
    own.parse_args(words, options)
    heeded = {action.dest for action in own._actions} - {"device"}
    for action in parser._actions:
        is_given = getattr(options, action.dest, action.default) != parser.get_default(action.dest)
        if action.option_strings and action.dest not in heeded and is_given:
            alike = (each for each in parser._actions if each.dest == action.dest)
            flags = ", ".join(each.option_strings[0] for each in alike)
            raise UsageError(
                f"{flags} cannot change what was recorded",
                "leave it out, or put -- before a command that is named report",
            )


def report(options: argparse.Namespace, messages: Messages) -> int:
    from pmuctl._cli.report.options import add_arguments
    from pmuctl._cli.report.recording import report_file

    path = "/dev/stdin" if options.input == "-" else options.input
    if options.output and os.path.realpath(options.output) == os.path.realpath(path):
        raise UsageError("-o and -i name the same file")
    if options.output and (is_recording(options.output) or is_perf_data(options.output)):
        raise UsageError(f"-o would replace the recording {options.output}", "read it with -i")
    parser = command_parser("report", None)
    add_arguments(parser)
    as_report = parser.parse_args(["--", path], copy.copy(options))
    split = Split(options.aggregation, options.cache_level)
    with ExitStack() as cleanup:
        output = counts_output(options, quiet=options.quiet)
        return report_file(as_report, output and cleanup.enter_context(output), messages, split)
