"""The options of `compare`. Those that say what to count are `stat`'s."""

from __future__ import annotations

import argparse
from typing import Any

from pmuctl._cli.arguments import Parser, duration, whole_number
from pmuctl._cli.compare.defaults import defaults
from pmuctl._cli.compare.results import add_result_arguments
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import (
    add_event_arguments,
    add_level_arguments,
    add_metric_arguments,
    add_sync_arguments,
    add_work_arguments,
)
from pmuctl._cli.stat import options as stat
from pmuctl._cli.stat.request import Request
from pmuctl._resolve.catalog import Catalog

#: The seconds for each command, unless told otherwise.
BUDGET = 3
_SHARED = (
    *("command", "metrics", "metrics_file", "app", "from_output", "all_user", "all_kernel"),
    *("run_as", "sync", "sync_after", "wait_refresh"),
)


def add_arguments(parser: Parser) -> None:
    parser.usage = "pmuctl compare [OPTIONS] 'COMMAND' ['COMMAND'...]"
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="a command line, in quotes")
    repeatable: dict[str, Any] = {"action": "append", "default": []}

    add = parser.add_argument_group("commands").add_argument
    parser.takes_dashed_list = add(
        "-L",
        "--parameter-list",
        dest="parameters",
        nargs=2,
        type=parser.listed,
        metavar=("NAME", "VALUES"),
        help="a command for each of a,b,c in the place of {NAME}",
        **repeatable,
    ).option_strings
    add("-n", "--name", help="a name for the next command that has none", **repeatable)
    add("--shell", action="store_true", help="run them with sh -c, which is then measured too")
    add("--run-as", metavar="USER", help="run them as this user")
    add("--show-output", action="store_true", help="do not discard what they print")
    add("-i", "--ignore-failure", action="store_true", help="go on if one fails")

    what = parser.add_argument_group(
        "what to count (by default CPU time, peak memory, instructions and energy)"
    )
    add_event_arguments(what)
    add_metric_arguments(what)
    add_work_arguments(what)
    add_level_arguments(what)

    runs = parser.add_argument_group("runs")
    add = runs.add_mutually_exclusive_group().add_argument
    add("-r", "--repeat", type=whole_number(1), metavar="N", help="run each command N times")
    add(
        "--budget",
        type=duration("s"),
        metavar="SECONDS",
        help=f"or as often as fits into this time in all ({BUDGET} for each command)",
    )
    add = runs.add_argument
    add("-w", "--warmup", type=whole_number(0), default=0, metavar="N", help="N more runs first")
    for flag, when in ("--pre", "before"), ("--post", "after"):
        told = f"a shell command to run {when} each run: one for all, or one each"
        add(flag, metavar="COMMAND", help=told, **repeatable)
    add_sync_arguments(runs)
    add("--record", metavar="DIR", help="keep a recording of each command in this folder")
    add("--force", action="store_true", help="let --record replace files")
    add_result_arguments(parser)


def request_of(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> Request:
    """`stat`'s, for the same options."""
    parser = argparse.ArgumentParser()
    stat.add_arguments(parser)
    chosen = parser.parse_args([])
    vars(chosen).update({name: getattr(options, name) for name in _SHARED})
    chosen.command, chosen.selectors = list(options.command), options.selectors
    if not (options.selectors or options.metrics or options.metrics_file):
        events, chosen.metrics, lacking = defaults(catalog, of_a_phase=bool(options.phase))
        chosen.selectors, chosen.null = [("event", text) for text in events], True
        for name, why in lacking.items():
            messages.note(f"{name} is left out: {why}")
    stat.check(chosen)
    request = Request(chosen, catalog)
    for remark in request.remarks:
        messages.note(remark)
    return request
