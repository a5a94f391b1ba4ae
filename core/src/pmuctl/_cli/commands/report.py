"""Print a recording as stat printed it, or write it as a page, a table or a trace.

No plugin is needed. -M and --assert add to what was recorded.
"""

from __future__ import annotations

import argparse
import os

from pmuctl._cli.messages import Messages
from pmuctl._cli.output import Output
from pmuctl._cli.report.files import checked_files
from pmuctl._cli.report.job import refuse_job_arguments, report_job
from pmuctl._cli.report.options import add_arguments
from pmuctl._cli.report.recording import report_file
from pmuctl._resolve.catalog import Catalog

__all__ = ["add_arguments", "run"]


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    if os.path.isdir(options.file):
        return _run_on_folder(options, messages)
    refuse_job_arguments(options)
    return report_file(options, Output(), messages)


def _run_on_folder(options: argparse.Namespace, messages: Messages) -> int:
    for_one_file = options.html, options.perfetto, options.start, options.end
    if options.parquet is None or any(each is not None for each in for_one_file):
        return report_job(options, messages)  # which refuses those
    from pmuctl._cli.report.job_table import write_job_table

    checked_files(options)
    return write_job_table(options, messages)
