"""The roots of the kernel's file systems, and the CPU facts found under them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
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

    def online_cpus(self) -> tuple[int, ...]:
        """The CPUs that are online; the running kernel's, where this sysfs has no list."""
        try:
            listed = parse_cpu_list(read_text(self.sys / "devices/system/cpu/online") or "")
        except ValueError:
            listed = ()
        return listed or tuple(range(os.sysconf("SC_NPROCESSORS_ONLN")))

    def cpu_topology(self, cpu: int) -> tuple[int, int, int]:
        """A CPU's package, die and core numbers."""
        folder = self.sys / f"devices/system/cpu/cpu{cpu}/topology"

        def number(name: str, unknown: int) -> int:
            text = read_text(folder / name) or ""
            return int(text) if text.isdecimal() else unknown

        return number("physical_package_id", 0), number("die_id", 0), number("core_id", cpu)

    def cpu_node(self, cpu: int) -> int:
        """A CPU's NUMA node."""
        links = (self.sys / f"devices/system/cpu/cpu{cpu}").glob("node[0-9]*")
        return next((int(link.name[4:]) for link in links), 0)
