"""The groups of options that `stat` shares with `stat report`, `report` and `compare`."""

from __future__ import annotations

import argparse
from typing import Any

from pmuctl._api.errors import UsageError
from pmuctl._cli.arguments import Parser, duration, refuse, whole_number
from pmuctl._cli.output import UNICODE
from pmuctl._formats.style import Style
from pmuctl._measure.rows import CACHE_LEVELS


class _InOrder(argparse.Action):
    """`--filter` and `-G` apply to the events before them, so the three share one list."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        options.selectors = options.selectors or []
        options.selectors.append((self.const, value))


class _PerCache(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        level = (flag or "").partition("=")[2]
        options.aggregation, options.cache_level = "cache", int(level[1:] or 0)


def _separator(text: str) -> str:
    if not text or "\n" in text:
        raise argparse.ArgumentTypeError("it must not be empty, or hold a new line")
    return text.replace("\\t", "\t")


def in_order(kind: str) -> dict[str, Any]:
    return {"action": _InOrder, "dest": "selectors", "const": kind}


def add_event_arguments(group: Any) -> None:
    add = group.add_argument
    add("-e", "--event", metavar="EVENTS", help="events; see 'pmuctl list'", **in_order("event"))
    add("--filter", metavar="FILTER", help="filter the -e before it", **in_order("filter"))


def add_metric_arguments(group: Any) -> None:
    add, repeatable = group.add_argument, {"action": "append", "default": []}
    add(
        "-M",
        "--metrics",
        metavar="METRIC",
        help="a metric, a group, or name=expression",
        **repeatable,
    )
    add("--metrics-file", metavar="FILE", help="load metrics in perf's JSON format", **repeatable)


def add_expression_arguments(group: Any) -> None:
    add_metric_arguments(group)
    group.add_argument(
        "--assert",
        dest="rules",
        action="append",
        default=[],
        metavar="EXPR",
        help="exit with 3 unless this holds",
    )


def add_work_arguments(group: Any) -> None:
    add = group.add_argument
    add(
        "--app", action="store_true", help="take phases and figures from the command, by PMUCTL_APP"
    )
    add(
        "--from-output",
        action="append",
        default=[],
        metavar="NAME=REGEX",
        help="add up group 1 of its output lines as app_NAME; the name 'phase' begins one",
    )


def settings(options: argparse.Namespace) -> dict[str, str]:
    """What `--app` and `--from-output` stand for."""
    if any("\n" in text or not text.strip() for text in options.from_output):
        raise UsageError("--from-output: write NAME=REGEX, on one line")
    given = {"app.fifo": "yes" * options.app, "app.from_output": "\n".join(options.from_output)}
    return {name: text for name, text in given.items() if text}


def add_level_arguments(group: Any) -> None:
    add = group.add_argument
    add("--all-user", action="store_true", help="count kernel events in user space only")
    add("--all-kernel", action="store_true", help="count kernel events in the kernel only")


def add_sync_arguments(group: Any) -> None:
    add = group.add_argument
    add("-S", "--sync", action="store_true", help="write caches to disk before each run")
    add("--sync-after", action="store_true", help="and again before the last reading")
    add(
        "--wait-refresh",
        type=duration("s"),
        metavar="SECONDS",
        help="at both ends of a run, wait at most so long for logs that a drive refreshes late",
    )


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    apart = parser.add_argument_group("rows").add_mutually_exclusive_group().add_argument
    each: dict[str, Any] = {"dest": "aggregation", "action": "store_const", "default": "global"}
    apart("-A", "--no-aggr", const="cpu", help="a row for each CPU", **each)
    for place in ("socket", "die", "cluster", "core", "node", "thread"):
        apart(f"--per-{place}", const=place, help=f"a row for each {place}", **each)
    # An optional value would swallow the command, so each level is a spelling of its own.
    cache: dict[str, Any] = {"dest": "cache_level", "action": _PerCache, "nargs": 0, "default": 0}
    apart("--per-cache", help="a row for each last-level cache; --per-cache=L2: each L2", **cache)
    levels = [f"--per-cache={letter}{level}" for letter in "Ll" for level in CACHE_LEVELS]
    apart(*levels, help=argparse.SUPPRESS, **cache)
    if isinstance(parser, Parser):
        parser.attached_values = {"--per-cache": "L1, L2, L3 or L4"}


def add_format_arguments(group: Any) -> None:
    add = group.add_argument
    add("-x", "--field-separator", type=_separator, metavar="SEP", help="CSV, with this separator")
    add("-j", "--json-output", "--json", action="store_true", help="one JSON object per row")
    add("--metric-only", action="store_true", help="only the metrics, a column each")
    add("--by-device", action="store_true", help="a row for each device, a column for each figure")
    add("--summary", action="store_true", help="with -I, also the totals")
    add("--table", action="store_true", help="with -r, also each run's elapsed time")
    add("--no-csv-summary", action="store_true", help="begin no CSV row with 'summary'")
    add("--hide-zero-events", action="store_true", help="leave out rows that are 0")
    add("-B", "--big-num", action="store_true", default=None, help="group thousands")
    add("--no-big-num", dest="big_num", action="store_false", help="do not group thousands")


def format_style(options: argparse.Namespace, *, summary: bool) -> Style:
    """The style that `add_format_arguments`' options ask for."""
    refuse(
        [
            (options.field_separator and options.json_output, "-x and -j conflict; choose one"),
            (
                options.field_separator and options.big_num,
                "-B and -x conflict: CSV groups no digits",
            ),
            (
                options.by_device and (options.field_separator or options.json_output),
                "--by-device is a table for people; leave it out with -x and -j",
            ),
            (
                options.by_device and options.metric_only,
                "--by-device and --metric-only conflict; choose one",
            ),
        ]
    )
    return Style(
        form="json" if options.json_output else "csv" if options.field_separator else "human",
        separator=options.field_separator or ",",
        metric_only=options.metric_only,
        by_device=options.by_device,
        hide_zero=options.hide_zero_events,
        summary=summary,
        summary_column=summary and not options.no_csv_summary,
        run_table=options.table,
        big_numbers=options.big_num,
        unicode=UNICODE,
    )


def add_destination_arguments(group: Any) -> None:
    add = group.add_argument
    add("-o", "--output", metavar="FILE", help="write to FILE")
    add("--append", action="store_true", help="append to FILE")
    add("--log-fd", type=whole_number(0), metavar="FD", help="write to this descriptor")
    add("-q", "--quiet", action="store_true", help="print no counts and no notes")
