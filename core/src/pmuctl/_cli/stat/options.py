"""The options of `stat`, which are perf's, and the checks between them."""

from __future__ import annotations

import argparse
from typing import Any

from pmuctl._api.errors import UsageError
from pmuctl._cli.arguments import duration, refuse, whole_number
from pmuctl._cli.options import (
    add_destination_arguments,
    add_event_arguments,
    add_expression_arguments,
    add_format_arguments,
    add_level_arguments,
    add_place_arguments,
    add_sync_arguments,
    add_work_arguments,
    in_order,
)
from pmuctl._cli.targets import add_target_arguments
from pmuctl._perf import TOPDOWN_GROUPS

#: perf's options that pmuctl lacks, and what to use in their place.
_LACKING = {
    "-T": None,
    "--transaction": None,
    "-b": None,
    "--bpf-prog": None,
    "--bpf-counters": "leave it out: the counts are the same",
    "--bpf-attr-map": None,
    "--affinity": None,
    "--no-affinity": None,
    "--pmu-filter": "use --cputype, or name the PMU, as in uncore_imc_0/clockticks/",
    "--iostat": None,
    "--metric-no-merge": None,
    "--metric-no-threshold": None,
    "--percore-show-thread": "use --per-core",
    "--pfm-events": "give the names to -e",
    "--record-tpebs": None,
    "--tpebs-mode": None,
    "--smi-cost": None,
}


class _Lacking(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        raise UsageError(f"perf's option {flag} is not supported", _LACKING.get(flag or ""))


class _Command(argparse.Action):
    def __call__(self, parser: Any, options: Any, words: Any, flag: str | None = None) -> None:
        if words[:1] in (["record"], ["report"]) and not options.subcommand:
            from pmuctl._cli.stat.subcommands import parse_subcommand

            parse_subcommand(parser, options, words)
        else:
            options.command = words[1:] if words[:1] == ["--"] else words


def _delay(text: str) -> float:
    return -1.0 if text.strip() == "-1" else duration("ms", zero=True)(text)


def _topdown_level(text: str) -> int:
    if (level := whole_number(0)(text)) > len(TOPDOWN_GROUPS):
        raise argparse.ArgumentTypeError(
            f"there are {len(TOPDOWN_GROUPS)} levels; a vendor's table may have -M TopdownL{level}"
        )
    return level or 1  # as in perf


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "pmuctl stat [OPTIONS] [--] [COMMAND...]\n"
        "       pmuctl stat [OPTIONS] record [-o FILE] [OPTIONS] [--] [COMMAND...]\n"
        "       pmuctl stat [OPTIONS] report [-i FILE] [OPTIONS]"
    )
    parser.set_defaults(subcommand=None, cgroups=())
    parser.add_argument(
        "command", action=_Command, nargs=argparse.REMAINDER, help=argparse.SUPPRESS
    )
    parser.add_argument(
        *_LACKING, action=_Lacking, nargs="?", dest="lacking", help=argparse.SUPPRESS
    )

    what = parser.add_argument_group("what to count")
    add = what.add_argument
    add_event_arguments(what)
    add_expression_arguments(what)
    add_work_arguments(what)
    add("-d", "--detailed", action="count", default=0, help="add cache figures; up to -ddd")
    add("--topdown", action="store_true", help="show what the CPU's pipeline was busy with")
    add("--td-level", type=_topdown_level, metavar="N", help="--topdown to this depth: 1 or 2")
    add(
        "--metric-no-group",
        action="store_true",
        help="do not count each metric's events as a group",
    )
    add("-n", "--null", action="store_true", help="count no default events")
    add_level_arguments(what)
    add("--cputype", metavar="KIND", help="on a hybrid CPU, only this kind of core, such as atom")
    add("--scale", action="store_true", default=True, help=argparse.SUPPRESS)
    add("--no-scale", dest="scale", action="store_false", help="do not scale multiplexed counts")

    add = add_target_arguments(parser).add_argument
    add(
        "-G",
        "--cgroup",
        metavar="NAMES",
        help="cgroups for the events before it: paths, systemd units or containers' ids",
        **in_order("cgroup"),
    )
    add(
        "--for-each-cgroup",
        metavar="NAMES",
        help="count everything in each of these cgroups, or of those that match these patterns",
    )
    add("--run-as", metavar="USER", help="run the command as this user")

    when = parser.add_argument_group("when (times are in ms, or as in 2s and 5m)")
    add = when.add_argument
    add(
        "-I",
        "--interval-print",
        dest="interval",
        type=duration("ms", zero=True),
        metavar="MS",
        help="print counts this often",
    )
    add("--interval-count", type=whole_number(0), metavar="N", help="stop after N intervals")
    add("--interval-clear", action="store_true", help="clear the terminal for each interval")
    add("--timeout", type=duration("ms"), metavar="MS", help="stop after this long")
    add(
        "-D",
        "--delay",
        type=_delay,
        default=0,
        metavar="MS",
        help="start late; -1: only on --control",
    )
    add(
        "--control",
        metavar="SPEC",
        help="obey enable and disable on fd:CTL[,ACK] or fifo:CTL[,ACK]",
    )
    add(
        "-r",
        "--repeat",
        type=whole_number(0),
        default=1,
        metavar="N",
        help="the mean of N runs; 0: for ever",
    )
    add("--pre", metavar="COMMAND", help="a shell command to run before each run")
    add("--post", metavar="COMMAND", help="a shell command to run after each run")
    add_sync_arguments(when)

    add_place_arguments(parser)

    output = parser.add_argument_group("output (to standard error)")
    add_format_arguments(output)
    add = output.add_argument
    add("--no-merge", action="store_true", help="a row for each PMU that a name matches")
    add("--hybrid-merge", action="store_true", help="one row for all kinds of core")
    add_destination_arguments(output)
    add("--record", metavar="FILE", help="also keep the run, for 'pmuctl report' and 'diff'")
    add("--record-dir", metavar="DIR", help="as --record, to a file of this process's own in DIR")
    add("--force", action="store_true", help="let --record replace a file")


def check(options: argparse.Namespace) -> None:
    """Tidies the options, and raises `UsageError` for those that conflict."""
    options.selectors = options.selectors or []
    if options.topdown or options.td_level:
        options.metrics = [TOPDOWN_GROUPS[(options.td_level or 1) - 1], *options.metrics]
    refuse(
        [
            (
                options.timeout and options.interval,
                "--timeout and -I conflict; use --interval-count",
            ),
            (options.interval_count and not options.interval, "--interval-count needs -I"),
            (
                options.wait_refresh
                and (options.delay or options.control or options.interval_count),
                "--wait-refresh needs a whole run: leave out -D, --control and --interval-count",
            ),
            (
                options.sync_after and (options.control or options.interval_count),
                "--sync-after needs a run's end: leave out --control and --interval-count",
            ),
            (options.table and options.repeat < 2, "--table needs -r with at least 2 runs"),
            (
                options.for_each_cgroup is not None
                and any(kind == "cgroup" for kind, _ in options.selectors),
                "-G and --for-each-cgroup conflict",
            ),
            (options.hybrid_merge and options.no_merge, "--hybrid-merge and --no-merge conflict"),
            (options.all_user and options.all_kernel, "--all-user and --all-kernel conflict"),
            (options.record and options.record_dir, "--record and --record-dir conflict"),
            (options.app and not options.command, "--app needs a command"),
            (options.from_output and not options.command, "--from-output needs a command"),
            (options.run_as and not options.command, "--run-as needs a command"),
            (
                options.repeat != 1
                and not (options.command or options.timeout or options.interval_count),
                "-r needs a command, or --timeout",
            ),
        ]
    )
