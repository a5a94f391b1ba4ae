"""The options that choose what to measure, for `stat` and for plugins' subcommands."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from pmuctl._api.host import Host, parse_cpu_list
from pmuctl._api.target import Target
from pmuctl._cli import output
from pmuctl._cli.arguments import whole_number


def add_target_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Adds `stat`'s `-a`, `-C`, `-p`, `-t` and `-i`, and returns their group."""
    group = parser.add_argument_group("where")
    add = group.add_argument
    add(
        "-a",
        "--all-cpus",
        action="store_true",
        help="the whole system (the default without a command)",
    )
    add("-C", "--cpu", type=_cpu_list, default=(), metavar="CPUS", help="these CPUs, such as 0-3,8")
    add("-p", "--pid", type=_id_list, action="extend", default=[], help="these processes")
    add("-t", "--tid", type=_id_list, action="extend", default=[], help="these threads")
    add(
        "-i", "--no-inherit", action="store_true", help="leave out the tasks that the target starts"
    )
    return group


def chosen_target(
    options: argparse.Namespace, host: Host, say: Callable[[str], None] = output.say
) -> Target:
    """What the options of `add_target_arguments` name, if anything. `say` is told of a conflict."""
    inherit = not options.no_inherit
    if not (options.pid or options.tid):
        cpus = options.cpu or (host.online_cpus() if options.all_cpus else ())
        return Target(cpus=cpus, inherit=inherit)
    if options.all_cpus or options.cpu:
        say("-p and -t override -a and -C")
    return Target(processes=options.pid, threads=options.tid, inherit=inherit)


def _id_list(text: str) -> list[int]:
    return [whole_number(1)(part) for part in text.split(",")]


def _cpu_list(text: str) -> tuple[int, ...]:
    try:
        if cpus := parse_cpu_list(text):
            return cpus
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a list of CPUs such as 0-3,8")
