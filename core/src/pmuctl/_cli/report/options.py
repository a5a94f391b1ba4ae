"""The options of `report`."""

from __future__ import annotations

import argparse
from typing import Any

from pmuctl._cli.arguments import duration
from pmuctl._cli.options import add_expression_arguments, add_format_arguments
from pmuctl._cli.report.files import add_file_arguments
from pmuctl._cli.report.job import add_job_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a recording, or the folder of a job")
    add_expression_arguments(parser)
    add_format_arguments(parser)
    parser.add_argument("--summary-only", action="store_true", help="the totals, without intervals")
    parser.add_argument("--phase", default="", metavar="NAME", help="only this phase")
    time: dict[str, Any] = {"type": duration("s", zero=True), "metavar": "SECONDS"}
    parser.add_argument("--from", dest="start", help="only the intervals after this time", **time)
    parser.add_argument("--to", dest="end", help="only the intervals before this time", **time)
    add_file_arguments(parser)
    add_job_arguments(parser)
