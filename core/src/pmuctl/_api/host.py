"""The roots of the kernel's file systems, and the CPU facts found under them."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs


def read_text(path: str | os.PathLike[str]) -> str | None:
    """A small sysfs or procfs file without surrounding white space, or None if unreadable.

    It reads once: some drivers answer EAGAIN for ever. Bytes that aren't UTF-8 are replaced.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, 65536).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None


def list_folder(path: str | os.PathLike[str]) -> list[str]:
    """The names in a folder, sorted as text; none if it is absent or unreadable."""
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):
        return []


_MOST_CPUS = 1 << 16


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """The CPUs of a list such as `0-3,8`, sorted. Raises ValueError for anything else."""
    cpus: set[int] = set()
    for part in text.split(",") if text.strip() else ():
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not low <= high < _MOST_CPUS:
            raise ValueError(f"bad CPU range '{part}'")
        cpus.update(range(low, high + 1))
    return tuple(sorted(cpus))


@attrs.frozen
class Host:
    """Where sysfs, procfs and the device nodes are. No plugin spells out `/sys`."""

    #: sysfs's root.
    sys: Path = attrs.field(default=Path("/sys"), converter=Path)
    #: procfs's root.
    proc: Path = attrs.field(default=Path("/proc"), converter=Path)
    #: The folder of device nodes.
    dev: Path = attrs.field(default=Path("/dev"), converter=Path)
    #: Nanoseconds that never go back. Tests put a `pmuctl.testing.SteppedClock` here.
    clock: Callable[[], int] = attrs.field(default=time.monotonic_ns, kw_only=True, repr=False)
    #: A running process that stands for the target, for a PMU whose devices depend on a namespace:
    #: the first of `-p` or `-t`, or one in `target_cgroup`. None means our own namespaces.
    target_pid: int | None = attrs.field(default=None, kw_only=True)
    #: The folder of the cgroup that is measured, if `-G` names one for all events. With
    #: `--for-each-cgroup`, that of the innermost one which holds them all.
    target_cgroup: Path | None = attrs.field(default=None, kw_only=True)

    @classmethod
    def from_environment(cls) -> Host:
        """The roots named by SYSFS_PATH, PROCFS_PATH and DEVFS_PATH, or else the real ones."""
        return cls(
            os.environ.get("SYSFS_PATH") or "/sys",
            os.environ.get("PROCFS_PATH") or "/proc",
            os.environ.get("DEVFS_PATH") or "/dev",
        )

    @classmethod
    def under(cls, root: str | os.PathLike[str]) -> Host:
        """The folders `sys`, `proc` and `dev` under `root`."""
        return cls(Path(root, "sys"), Path(root, "proc"), Path(root, "dev"))

    def cgroup_root(self) -> Path | None:
        """Where the cgroup v2 hierarchy is mounted; None if it is not."""
        return self._cgroup_mount(None)

    def _cgroup_mount(self, controller: str | None) -> Path | None:
        """That of v2, or of v1 with this controller."""
        try:
            lines = (self.proc / "mounts").read_text(errors="surrogateescape").splitlines()
        except OSError:
            lines = []
        mounts = (fields for line in lines if len(fields := line.split()) > 3)
        for _, point, system, options, *_ in mounts:
            if system == ("cgroup" if controller else "cgroup2") and (
                not controller or controller in options.split(",")
            ):
                return Path(point.replace("\\040", " "))
        return None

    def online_cpus(self) -> tuple[int, ...]:
        """The CPUs that are online; the running kernel's, where this sysfs has no list.

        They are the machine's, also in a container whose list is cut down or renumbered.
        """
        folder = f"{self.sys}/devices/system/cpu"
        listed = _read_cpus(f"{folder}/online") or tuple(range(os.sysconf("SC_NPROCESSORS_ONLN")))
        # With another procfs, the machine is not the one that we run on.
        known = os.sched_getaffinity(0) if str(self.proc) == "/proc" else set()
        # lxcfs replaces only that one list.
        present = _read_cpus(f"{folder}/present") or listed
        if present != listed and (offline := _read_cpus(f"{folder}/offline")) is not None:
            known.update(set(present).difference(offline))
        known.difference_update(listed)
        return tuple(sorted([*listed, *known])) if known else listed

    def cpu_id(self, cpu: int = 0) -> str | None:
        """A CPU's model as perf spells it, such as `GenuineIntel-6-8F-8` or Arm's MIDR in hex.

        The variable PERF_CPUID takes its place. None if it is unknown.
        """
        from pmuctl._api.cpuid import cpu_id

        return cpu_id(self, cpu)

    def cpu_matches(self, patterns: Iterable[str], cpu: int = 0) -> list[str]:
        """Those of the patterns that `cpu_id` fits, as in the vendors' map files.

        Each is a regular expression, with or without the stepping, or a MIDR that later revisions
        match too.
        """
        from pmuctl._api.cpuid import matches

        identity = self.cpu_id(cpu)
        return [pattern for pattern in patterns if identity and matches(identity, pattern)]

    def cpu_topology(self, cpu: int) -> tuple[int, int, int]:
        """A CPU's package, die and core numbers; -1 for one that is unknown.

        A package or core that sysfs does not number has the number of its first CPU.
        """
        folder = f"{self.sys}/devices/system/cpu/cpu{cpu}/topology"

        def number(name: str, *lists: str, unknown: int = -1) -> int:
            text = read_text(f"{folder}/{name}") or ""
            if text.isdecimal():
                return int(text)
            siblings = (_read_cpus(f"{folder}/{each}") for each in lists)
            return next((cpus[0] for cpus in siblings if cpus), unknown)

        return (
            number("physical_package_id", "package_cpus_list", "core_siblings_list"),
            number("die_id", unknown=0),  # to such a kernel, a package is one die
            number("core_id", "core_cpus_list", "thread_siblings_list"),
        )

    def cpu_node(self, cpu: int) -> int:
        """A CPU's NUMA node; -1 if it is unknown."""
        system = f"{self.sys}/devices/system"
        own = list_folder(f"{system}/cpu/cpu{cpu}")
        if linked := _nodes_among(own):
            return linked[0]
        nodes = _nodes_among(list_folder(f"{system}/node"))
        for node in nodes:
            if cpu in (_read_cpus(f"{system}/node/node{node}/cpulist") or ()):
                return node
        return 0 if own and not nodes else -1  # a kernel without NUMA has one node


def _read_cpus(path: str) -> tuple[int, ...] | None:
    text = read_text(path)
    return None if text is None else _parsed_cpus(text)


@functools.lru_cache(maxsize=8)  # the same lists are read again for each CPU that is opened
def _parsed_cpus(text: str) -> tuple[int, ...] | None:
    try:
        return parse_cpu_list(text)
    except ValueError:
        return None


def _nodes_among(names: list[str]) -> list[int]:
    return [int(name[4:]) for name in names if name.startswith("node") and name[4:].isdecimal()]
