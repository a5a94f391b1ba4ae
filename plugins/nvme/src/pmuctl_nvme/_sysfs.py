"""What sysfs and procfs tell about controllers, without privilege and without a command."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from pmuctl import Host, list_folder, read_text
from pmuctl_nvme._admin import ALL_NAMESPACES

_DISCOVERY_NQN = "nqn.2014-08.org.nvmexpress.discovery"
_CAP_SYS_ADMIN = 21


class Namespace(NamedTuple):
    nsid: int
    zoned: bool
    folder: Path


class Controller:
    """One folder of class/nvme, as it was when it was found."""

    def __init__(self, host: Host, name: str) -> None:
        self.host = host
        self.name = name
        self.index = int(name[4:])
        self.folder = host.sys / "class/nvme" / name
        self.node = host.dev / name
        self.model = self.attribute("model")
        self.serial = self.attribute("serial")
        self.nqn = self.attribute("subsysnqn")
        self.transport = self.attribute("transport")
        self.identity = f"{self.serial} {self.nqn} {self._port()}"

    def attribute(self, name: str) -> str:
        return read_text(f"{self.folder}/{name}") or ""

    def _port(self) -> str:
        """A stable id that tells the controllers of one subsystem apart."""
        if self.transport in ("pcie", ""):
            return f"cntlid={self.attribute('cntlid')}"
        # A fabric hands out a new cntlid at each connection, and src_addr shows only while live.
        address = self.attribute("address").split(",")
        return ",".join([self.transport, *(p for p in address if not p.startswith("src_addr="))])

    def link(self, name: str) -> float:
        """A figure of its PCIe link, such as `8.0 GT/s PCIe`; 0 if it is unknown."""
        stated = re.match(r"[0-9]{1,3}(\.[0-9]+)?", self.attribute(f"device/{name}"))
        # A drive that has gone answers with all ones, which read as 63 or 255 lanes.
        is_valid = stated and ("width" not in name or float(stated[0]) <= 32)
        return float(stated[0]) if stated and is_valid else 0

    def is_discovery(self) -> bool:
        return self.nqn == _DISCOVERY_NQN or self.attribute("cntrltype") == "discovery"

    def is_gone(self) -> bool:
        """Whether it is dead, removed, or replaced by another drive under the same number."""
        dying = self.attribute("state").startswith(("deleting", "dead"))
        return dying or Controller(self.host, self.name).identity != self.identity

    def namespaces(self) -> list[Namespace]:
        """Those attached now. The number in a folder's name is not the namespace's id."""
        found = []
        for name in list_folder(self.folder):
            nsid = self.attribute(f"{name}/nsid") if name.startswith("nvme") else ""
            if nsid.isdecimal():
                zoned = self.attribute(f"{name}/queue/zoned") == "host-managed"
                found.append(Namespace(int(nsid), zoned, self.folder / name))
        return sorted(found)

    def attached_bytes(self) -> int:
        """The size of all its namespaces. sysfs counts 512 B sectors whatever the block size."""
        sizes = [read_text(namespace.folder / "size") or "" for namespace in self.namespaces()]
        return 512 * sum(map(int, sizes)) if all(map(str.isdecimal, sizes)) else 0

    def has_moved_data(self, nsid: int) -> bool:
        """Whether the kernel has read or written any sector of that namespace through it."""
        for namespace in self.namespaces():
            sectors = (read_text(namespace.folder / "stat") or "").split()[2:7:4]
            if nsid in (namespace.nsid, ALL_NAMESPACES) and any(count != "0" for count in sectors):
                return True
        return False


def find_controllers(host: Host) -> list[Controller]:
    """In the order of their numbers. Discovery controllers have no counters, and are left out."""
    names = list_folder(host.sys / "class/nvme")
    found = [Controller(host, n) for n in names if n.startswith("nvme") and n[4:].isdecimal()]
    return sorted((c for c in found if not c.is_discovery()), key=lambda c: c.index)


def is_first_user_namespace(host: Host) -> bool:
    uid_map = read_text(host.proc / "self/uid_map")
    return uid_map is None or uid_map.split() == ["0", "0", "4294967295"]


def lacks_privilege(host: Host) -> bool:
    """Whether procfs shows that we lack CAP_SYS_ADMIN in the first user namespace.

    No harmless command can tell: since Linux 6.2, Identify works for anyone who can open the node.
    """
    if not is_first_user_namespace(host):
        return True
    for line in (read_text(host.proc / "self/status") or "").splitlines():
        if line.startswith("CapEff:"):
            return not int(line[7:], 16) >> _CAP_SYS_ADMIN & 1
    return False
