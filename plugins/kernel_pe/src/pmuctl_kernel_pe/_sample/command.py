"""Record a whole group of events at each overflow of its leader.

  pmuctl sample -e '{cpu-clock,page-faults}:S' -F 1000 -- make
  pmuctl sample -e '{cpu-clock,page-faults}:S' -g --perf-data perf.data -- make

Each sample shows every member's change since the last one; a summary by thread follows.
With --perf-data the samples go to a file, in which `perf report --group` names the functions.
"""

from __future__ import annotations

import argparse
import os
import re

from pmuctl import Catalog, add_target_arguments

_UNITS = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def _size(text: str) -> int:
    if match := re.fullmatch(r"([0-9]{1,20})([BKMG]?)", text.upper()):
        size = int(match[1]) * _UNITS.get(match[2], os.sysconf("SC_PAGESIZE"))
        if 0 < size <= _UNITS["G"]:
            return size
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of pages, or a size up to 1G")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pmuctl sample -e GROUP [OPTIONS] [--] [COMMAND...]"
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    what = parser.add_argument_group("what to sample")
    what.add_argument(
        "-e",
        "--event",
        action="append",
        default=[],
        metavar="GROUP",
        help="events; the first leads",
    )
    add = what.add_mutually_exclusive_group().add_argument
    add("-c", "--count", type=_number, metavar="PERIOD", help="at every PERIOD of the leader")
    add("-F", "--freq", type=_number, metavar="HZ", help="so many times a second (1000)")
    what.add_argument(
        "-g", dest="call_chains", action="store_true", help="with call chains, by frame pointers"
    )

    add_target_arguments(parser)

    add = parser.add_argument_group("output").add_argument
    add("-j", "--json-output", "--json", action="store_true", help="one JSON object per line")
    add("-s", "--summary-only", action="store_true", help="only the summary by thread")
    add("-o", "--output", metavar="FILE", help="write here, not to standard output")
    add("--perf-data", metavar="FILE", help="write the samples here for perf; print the summary")
    add(
        "-m",
        "--mmap-pages",
        type=_size,
        metavar="SIZE",
        help="each CPU's buffer, in pages or as in 4M (512K; up to 4M with -g or --perf-data)",
    )


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    from pmuctl_kernel_pe._sample.run import run  # `pmuctl --help` loads this module

    return run(options, catalog)
