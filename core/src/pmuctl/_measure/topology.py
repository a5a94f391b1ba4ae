"""Where each CPU is, for results that are split by node, socket, die, cache, cluster or core."""

from __future__ import annotations

from collections.abc import Callable

from pmuctl._api.errors import TargetError
from pmuctl._api.host import Host, list_folder, parse_cpu_list, read_text

#: What stands before each number in a place's name, as in perf's `S0-D0-L3-ID8`.
_PREFIXES = {
    "node": ("N",),
    "socket": ("S",),
    "die": ("S", "D"),
    "core": ("S", "D", "C"),
    "cluster": ("S", "D", "CLS"),
    "cache": ("S", "D", "L", "ID"),
}
#: x86 has this for a CPU whose cluster it does not know (BAD_APICID).
_NO_CLUSTER = 0xFFFF


def place_finder(
    host: Host, level: str, cache_level: int = 0
) -> Callable[[int], tuple[tuple[int, ...], str]]:
    """A function that gives the numbers and the name of a CPU's place, or raises `TargetError`."""
    cores, prefixes = _cores(host) if level == "core" else {}, _PREFIXES[level]

    def path_of(cpu: int) -> tuple[int, ...]:
        if level == "node":
            return (host.cpu_node(cpu),)
        path = cores.get(cpu) or host.cpu_topology(cpu)
        if level == "cluster":
            return *path[:2], _cluster(host, cpu)
        if level == "cache":
            return *path[:2], *_cache(host, cpu, cache_level)
        return path[: len(prefixes)]

    def place_of(cpu: int) -> tuple[tuple[int, ...], str]:
        if -1 in (path := path_of(cpu)):
            what = f"L{cache_level} cache" if cache_level else level
            raise TargetError(
                f"sysfs does not say which {what} CPU {cpu} is in", "split by CPU, with -A"
            )
        return path, "-".join(f"{prefix}{n}" for prefix, n in zip(prefixes, path, strict=True))

    return place_of


def _cluster(host: Host, cpu: int) -> int:
    """Without a number, the kernel lists each core as a cluster, whatever the hardware has."""
    number = _number(f"{host.sys}/devices/system/cpu/cpu{cpu}/topology/cluster_id")
    return -1 if number == _NO_CLUSTER else number


def _cache(host: Host, cpu: int, level: int) -> tuple[int, int]:
    """Its level and, as in perf, the first CPU that shares it. Level 0 is the last."""
    folder = f"{host.sys}/devices/system/cpu/cpu{cpu}/cache"
    caches = {
        _number(f"{folder}/{name}/level"): name
        for name in list_folder(folder)
        if name.startswith("index") and read_text(f"{folder}/{name}/type") != "Instruction"
    }
    if not level and -1 not in caches:  # a cache of an unknown level may be the last
        level = max(caches, default=0)
    try:
        sharing = parse_cpu_list(read_text(f"{folder}/{caches[level]}/shared_cpu_list") or "")
    except (KeyError, ValueError):
        sharing = ()
    return level, min(sharing) if cpu in sharing else -1


def _number(path: str) -> int:
    text = read_text(path) or ""
    return int(text) if text.isdecimal() else -1


def _cores(host: Host) -> dict[int, tuple[int, ...]]:
    """Some Arm machines number each cluster's cores from 0. There, use a core's first CPU."""
    paths: dict[int, tuple[int, ...]] = {cpu: host.cpu_topology(cpu) for cpu in host.online_cpus()}
    folder = f"{host.sys}/devices/system/cpu"
    siblings = {cpu: read_text(f"{folder}/cpu{cpu}/topology/thread_siblings_list") for cpu in paths}
    cores = {(paths[cpu], siblings[cpu]) for cpu in paths}
    if not all(siblings.values()) or len(cores) == len(set(paths.values())):
        return paths
    firsts = {siblings[cpu]: cpu for cpu in reversed(paths)}
    return {cpu: (*path[:2], firsts[siblings[cpu]]) for cpu, path in paths.items()}
