"""Finds each RAPL zone once. See https://docs.kernel.org/power/powercap/powercap.html."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from pmuctl import Host, list_folder, read_text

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
_EVENT = re.compile(r"rapl_(package|core|uncore|dram)_([0-9]{1,3})(?:_die_([0-9]{1,2}))?")
_AMD_AND_HYGON = ("cpu:type:x86,ven0002", "cpu:type:x86,ven0009")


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


def find_zones(host: Host) -> list[Zone]:
    folder = host.sys / "class/powercap"
    if not (entries := list_folder(folder)):
        return []
    is_amd = (read_text(host.sys / "devices/system/cpu/modalias") or "").startswith(_AMD_AND_HYGON)
    zones: dict[int, Zone] = {}
    for entry in (e for control in _CONTROL_TYPES for e in entries if e.startswith(f"{control}:")):
        # A folder's numbers are in probe order: intel-rapl:1 is often psys, not a package.
        parent = ":".join(entry.split(":")[:2])
        zone = _parse_zone(read_text(folder / entry / "name"), read_text(folder / parent / "name"))
        counter = f"{folder}/{entry}/energy_uj"
        if zone is None or not os.path.exists(counter):
            continue
        if is_amd:
            # There, every die shows its package's counter, and the core counter is one core's.
            zone = zone._replace(die=None, one_core=zone.kind == "core")
        stated = read_text(folder / entry / "max_energy_range_uj") or ""
        wrap = int(stated) if stated.isdecimal() else 0
        zones.setdefault(zone.config, zone._replace(counter=counter, range=wrap or None))
    return [zones[config] for config in sorted(zones)]


def _parse_zone(name: str | None, parent_name: str | None) -> Zone | None:
    if name == "psys":
        return Zone("psys")
    package = _PACKAGE.fullmatch(parent_name or "")
    kind = "package" if name == parent_name else name
    if package is None or kind not in KINDS:
        return None
    return Zone(kind, int(package[1]), int(package[2]) if package[2] else None)
