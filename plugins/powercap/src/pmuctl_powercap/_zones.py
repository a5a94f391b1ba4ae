"""Finds each RAPL zone once. See https://docs.kernel.org/power/powercap/powercap.html."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pmuctl import Host, Missing, list_folder, read_text

#: Each kind of zone. Its index here is the upper half of its events' configs.
KINDS = {
    "package": "Energy used by the processor package, its cores and uncore included",
    "core": "Energy used by the package's cores",
    "uncore": "Energy used by the package's integrated graphics",
    "dram": "Energy used by the package's memory",
    "psys": "Energy used by the whole platform, its packages included",
}
# Interfaces that may offer the same zone, the preferred one first.
_CONTROL_TYPES = ("intel-rapl", "intel-rapl-mmio")
_PACKAGE = re.compile(r"package-([0-9]{1,3})(?:-die-([0-9]{1,2}))?")
_PLATFORM = re.compile(r"psys(?:-([0-9]{1,3}))?")
_EVENT = re.compile(r"rapl_(package|core|uncore|dram|psys)_([0-9]{1,3})(?:_die_([0-9]{1,2}))?")
_AMD_AND_HYGON = ("cpu:type:x86,ven0002", "cpu:type:x86,ven0009")

_UNMASK = (
    "unmask it, with docker run --security-opt systempaths=unconfined, or mount the host's "
    "/sys/class/powercap/intel-rapl as DIR/sys/class/powercap/intel-rapl and add --root DIR"
)


class Zone(NamedTuple):
    kind: str
    package: int | None = None
    die: int | None = None
    #: The path of its `energy_uj`.
    counter: str = ""
    #: The microjoules at which the counter wraps, if the driver says.
    range: int | None = None
    one_core: bool = False

    @property
    def name(self) -> str:
        package = "" if self.package is None else f"_{self.package}"
        die = "" if self.die is None else f"_die_{self.die}"
        return f"rapl_{self.kind}{package}{die}"

    @property
    def config(self) -> int:
        return list(KINDS).index(self.kind) << 32 | (self.package or 0) << 16 | (self.die or 0)


USUAL_ZONES = [Zone(kind, None if kind == "psys" else 0) for kind in KINDS]


def zone_named(name: str) -> Zone | None:
    """The zone that an event's name would mean on a machine that had it."""
    match = _EVENT.fullmatch(name.lower())
    return Zone(match[1], int(match[2]), int(match[3]) if match[3] else None) if match else None


class Zones(NamedTuple):
    found: list[Zone]
    #: Why there may be more, so that no sum over packages is whole.
    hidden: Missing | None = None
    #: Counts the packages that have a CPU online, when it is first called.
    packages: Callable[[], int] = int


def find_zones(host: Host) -> Zones:
    folder = f"{host.sys}/class/powercap"
    if not (entries := list_folder(folder)):
        return Zones([])
    is_amd = _is_amd(host)
    zones: list[Zone] = []
    unseen = []
    for control in _CONTROL_TYPES:
        paths = dict(_zone_folders(folder, entries, control))
        names = {entry: read_text(f"{path}/name") for entry, path in paths.items()}
        for entry, path in paths.items():
            # A folder's numbers are in probe order: intel-rapl:1 is often psys, not a package.
            zone = _parse_zone(names[entry], names.get(":".join(entry.split(":")[:2])))
            if names[entry] is None and (control == _CONTROL_TYPES[0] or not zones):
                unseen.append(path)
            if zone is None:
                continue
            if is_amd:
                # There, every die shows its package's counter, and the core counter is one core's.
                zone = zone._replace(die=None, one_core=zone.kind == "core")
            stated = read_text(f"{path}/max_energy_range_uj") or ""
            wrap = int(stated) if stated.isdecimal() and len(stated) <= 20 else 0
            zones.append(zone._replace(counter=f"{path}/energy_uj", range=wrap or None))
    # A zone without a counter stays, unless it has a twin: a sum without it would be too small.
    zones.sort(key=lambda zone: not os.path.exists(zone.counter))
    chosen = {zone.config: zone for zone in reversed(zones)}.values()
    hidden = _why_hidden(unseen[0]) if unseen else None
    packages = functools.cache(functools.partial(_count_packages, host))
    return Zones(sorted(chosen, key=lambda zone: zone.config), hidden, packages)


def _count_packages(host: Host) -> int:
    folder = f"{host.sys}/devices/system/cpu"
    ids = (
        read_text(f"{folder}/cpu{cpu}/topology/physical_package_id") for cpu in host.online_cpus()
    )
    return len({each for each in ids if each and each.isdecimal()})


def _zone_folders(folder: str, entries: list[str], control: str) -> Iterator[tuple[str, str]]:
    """Each zone's folder by name. Where a container has no link to one, it may be found nested."""
    linked = [entry for entry in entries if entry.startswith(f"{control}:")]
    yield from ((entry, f"{folder}/{entry}") for entry in linked)
    if linked and all(os.path.exists(f"{folder}/{entry}") for entry in linked):
        return
    parents = [f"{folder}/{control}"]
    for parent in parents:
        for entry in list_folder(parent):
            if entry.startswith(f"{os.path.basename(parent)}:"):
                parents.append(f"{parent}/{entry}")
                yield entry, parents[-1]


def _why_hidden(path: str) -> Missing:
    if os.path.exists(path):
        return Missing(f"the name of the RAPL zone {path} could not be read")
    return Missing(f"the RAPL zone {path} is masked, as in a container", _UNMASK)


def why_no_zones(host: Host, zones: Zones) -> Missing:
    folder = host.sys / "class/powercap"
    control = f"{folder}/{_CONTROL_TYPES[0]}"
    if zones.hidden:
        return zones.hidden
    if os.path.islink(control) and not os.path.exists(control):
        return _why_hidden(control)
    is_loaded = os.path.exists(control)
    return Missing(
        f"no RAPL zone was found in {folder}",
        None
        if is_loaded
        else "on an Intel or AMD machine that is not virtual, load intel_rapl_msr",
        unsupported=True,
    )


def _is_amd(host: Host) -> bool:
    if alias := read_text(host.sys / "devices/system/cpu/modalias"):
        return alias.startswith(_AMD_AND_HYGON)
    first_cpu = (read_text(host.proc / "cpuinfo") or "").partition("\n\n")[0]
    return "AuthenticAMD" in first_cpu or "HygonGenuine" in first_cpu


def _parse_zone(name: str | None, parent_name: str | None) -> Zone | None:
    if platform := _PLATFORM.fullmatch(name or ""):
        return Zone("psys", int(platform[1] or 0) or None)
    package = _PACKAGE.fullmatch(parent_name or "")
    kind = "package" if name == parent_name else name
    if package is None or kind not in KINDS:
        return None
    return Zone(kind, int(package[1]), int(package[2]) if package[2] else None)
