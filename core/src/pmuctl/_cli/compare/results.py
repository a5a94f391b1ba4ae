"""How `compare` and `diff` show their sides and judge them."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence

from pmuctl._api.errors import UsageError
from pmuctl._cli.arguments import GATE_FAILED, refuse
from pmuctl._cli.extras import require_extra
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import UNICODE, refuse_disk, replace_file, show
from pmuctl._formats.comparison import markdown, plain
from pmuctl._formats.comparison.sheet import make_sheet
from pmuctl._formats.text import to_json
from pmuctl._record.reader import is_recording
from pmuctl._results.compare import Compared, compare
from pmuctl._results.limits import Judge, Limit
from pmuctl._results.sides import Side


def _limit(direction: int) -> Callable[[str], Limit]:
    def convert(text: str) -> Limit:
        try:
            return Limit.parse(text, direction)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_result_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits on the change from the first").add_argument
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
    add("--significant", action="store_true", help="fail only if the whole interval is past it")
    add = parser.add_argument_group("output").add_argument
    add("--phase", default="", metavar="NAME", help="compare only this phase")
    add("-j", "--json", action="store_true", help="JSON objects, a line each")
    add("--markdown", action="store_true", help="a table for a pull request")
    add("--html", metavar="OUT", help="also write a page with each run's values")


def check_result_arguments(options: argparse.Namespace, command: str) -> None:
    """Before the work, which may take hours."""
    refuse(
        [
            (options.json and options.markdown, "-j and --markdown conflict; choose one"),
            (
                options.significant and not options.limits,
                "--significant needs --max-increase or --max-decrease",
            ),
        ]
    )
    if (path := options.html) is None:
        return
    require_extra("html", f"{command} --html")
    refuse_disk(path)
    if is_recording(path):
        raise UsageError(f"--html would replace the recording {path}", "name a new file")
    folder = os.path.dirname(os.path.realpath(path))
    is_special = os.path.exists(path) and not os.path.isfile(path)
    if os.path.isdir(path or ".") or not (is_special or os.access(folder, os.W_OK | os.X_OK)):
        raise UsageError(f"--html: cannot write '{path}'", "name a file in a folder of yours")


def present(
    options: argparse.Namespace,
    sides: Sequence[Side],
    notices: Sequence[str],
    as_records: Callable[[Sequence[Compared]], Sequence[object]],
    messages: Messages,
) -> int:
    """`notices` are about the sides as a whole. Returns the exit status."""
    compared = compare(sides)
    judge = Judge(compared, sides, options.significant)
    verdicts = [verdict for limit in options.limits for verdict in judge.verdicts(limit)]
    if options.json:
        show("".join(to_json(record) + "\n" for record in as_records(compared)))
        for notice in notices:
            messages.say(notice)
    if options.html or not options.json:
        sheet = make_sheet(compared, sides, options.limits, notices, verdicts)
        if not options.json:
            show(markdown.table(sheet) if options.markdown else plain.table(sheet, unicode=UNICODE))
        for remedy in sheet.root_remedies:
            messages.say(remedy)
    for verdict in verdicts:
        if not verdict.holds:
            messages.say(verdict.text)
    if options.html:
        from pmuctl._formats.comparison.page import page

        replace_file(options.html, page(sheet).encode())
    return GATE_FAILED * any(verdict.holds is False for verdict in verdicts)
