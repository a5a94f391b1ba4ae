"""Count events over a command, a process or the system.

pmuctl stat -e task-clock,smart_data_units_written -- make
pmuctl stat -I 1000 -M nvme_thermal -x,
"""

from __future__ import annotations

import argparse

from pmuctl._cli.output import refuse_disk
from pmuctl._cli.stat.options import add_arguments, check, format_style
from pmuctl._cli.stat.request import Request
from pmuctl._cli.stat.runs import Runs
from pmuctl._resolve.catalog import Catalog

__all__ = ["add_arguments", "run"]


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    check(options)
    for path in filter(None, (options.output, options.record)):
        refuse_disk(path)
    if options.record is not None:
        from pmuctl._cli.stat.recording import check_path

        check_path(options)
    style = format_style(options)
    request = Request(options, catalog)
    all_threads = request.aggregation == "thread" and request.target.processes and not options.pid
    style = style._replace(
        aggregation=request.aggregation,
        intervals=bool(options.interval),
        repeats=options.repeat > 1,
        cgroups=request.has_cgroups,
        hide_zero=style.hide_zero or bool(all_threads),
    )
    return Runs(options, catalog, request, style).perform()
