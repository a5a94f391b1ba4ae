"""Where each CPU is, for results that are split by node, socket, die or core."""

from __future__ import annotations

from collections.abc import Callable

from pmuctl._api.errors import TargetError
from pmuctl._api.host import Host, read_text

_LEVELS = ("socket", "die", "core")


def path_finder(host: Host, level: str) -> Callable[[int], tuple[int, ...]]:
    """A function that gives a CPU's numbers down to `level`, or raises `TargetError`."""
    cores = _cores(host) if level == "core" else {}

    def path_of(cpu: int) -> tuple[int, ...]:
        if level == "node":
            path: tuple[int, ...] = (host.cpu_node(cpu),)
        else:
            path = cores.get(cpu) or host.cpu_topology(cpu)[: _LEVELS.index(level) + 1]
        if -1 in path:
            raise TargetError(
                f"sysfs does not say which {level} CPU {cpu} is in", "split by CPU, with -A"
            )
        return path

    return path_of


def _cores(host: Host) -> dict[int, tuple[int, ...]]:
    """Some Arm machines number each cluster's cores from 0. Theirs go by their first CPU."""
    paths: dict[int, tuple[int, ...]] = {cpu: host.cpu_topology(cpu) for cpu in host.online_cpus()}
    folder = f"{host.sys}/devices/system/cpu"
    siblings = {cpu: read_text(f"{folder}/cpu{cpu}/topology/thread_siblings_list") for cpu in paths}
    cores = {(paths[cpu], siblings[cpu]) for cpu in paths}
    if not all(siblings.values()) or len(cores) == len(set(paths.values())):
        return paths
    firsts = {siblings[cpu]: cpu for cpu in reversed(paths)}
    return {cpu: (*path[:2], firsts[siblings[cpu]]) for cpu, path in paths.items()}
