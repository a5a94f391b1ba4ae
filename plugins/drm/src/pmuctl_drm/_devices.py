"""Finds the GPUs and NPUs: in sysfs, and by the clients that they have now."""

from __future__ import annotations

import os
import re
from collections import Counter
from pathlib import Path

from pmuctl import Host, read_text, safe_name
from pmuctl_drm._drivers import DRIVERS, EXAMPLE, FDINFO_NAMES, UNKNOWN
from pmuctl_drm._fdinfo import Client, Key
from pmuctl_drm._procfs import fdinfo_paths, numeric_entries, read_responsive_clients

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_NODE = re.compile(r"(card|renderD|accel)[0-9]+")


class Gpu:
    """A device or, where clients do not name theirs, all of a driver's devices."""

    def __init__(self, host: Host, driver: str, pdev: str, folder: Path | None = None) -> None:
        self.host, self.driver, self.pdev, self.folder = host, driver, pdev, folder
        self.known = DRIVERS.get(driver, UNKNOWN)
        self.name = f"drm_{_pmu_name(driver)}"
        self.aliases: list[str] = []
        self.is_only_one = True
        #: Its own device nodes, and those that are known to be other devices'.
        self.nodes: set[str] = set()
        self.other_nodes: set[str] = set()
        #: What its clients reported when it was found.
        self.seen: dict[Key, None] = {}

    def owns(self, client: Client) -> bool:
        if client.pdev and self.pdev:
            # An unknown driver may have one name in sysfs and another in fdinfo.
            named_by_sysfs = self.folder is not None and self.known is UNKNOWN
            return client.pdev == self.pdev and (client.driver == self.driver or named_by_sysfs)
        return client.driver == self.driver and self.is_only_one

    def offered(self) -> list[Key]:
        """What it reports, or else what its driver is known to."""
        known = self.known.keys()
        if self.seen:
            hidden = self.known.hides_idle_engines or self.known.profiling
            known = [key for key in known if hidden and key.kind in self.known.kinds.split()]
        return list(dict.fromkeys([*known, *self.seen]))


def _pmu_name(text: str) -> str:
    return safe_name(text).replace("+", "_")


def placeholder_gpu(host: Host) -> Gpu:
    gpu = Gpu(host, "", "")
    gpu.known = EXAMPLE
    return gpu


def find_gpus(host: Host) -> list[Gpu]:
    gpus = _in_sysfs(host)
    for client in _present_clients(host, gpus):
        same = [gpu for gpu in gpus if gpu.owns(client)]
        if not same and not client.values:
            continue  # a display controller's client reports nothing
        if not same:
            same = [Gpu(host, client.driver, client.pdev)]
            gpus += same
        same[0].seen.update(dict.fromkeys(client.values))
    gpus.sort(key=lambda gpu: (gpu.driver, gpu.pdev))
    names = Counter(gpu.name for gpu in gpus)
    every_node = {node for gpu in gpus for node in gpu.nodes}
    for gpu in gpus:
        gpu.other_nodes = every_node - gpu.nodes
        gpu.is_only_one = names[gpu.name] == 1
        if gpu.pdev:
            long_name = f"{gpu.name}_{_pmu_name(gpu.pdev)}"
            gpu.aliases = [long_name if gpu.is_only_one else gpu.name]
            gpu.name = gpu.name if gpu.is_only_one else long_name
    return gpus


def _in_sysfs(host: Host) -> list[Gpu]:
    gpus: dict[tuple[str, str], Gpu] = {}
    for node in [*host.sys.glob("class/drm/*"), *host.sys.glob("class/accel/*")]:
        if _NODE.fullmatch(node.name) and (node / "device/driver").exists():
            device = Path(os.path.realpath(node / "device"))
            driver = os.path.basename(os.path.realpath(device / "driver"))
            driver = FDINFO_NAMES.get(driver, driver)
            pdev = device.name if _PCI_ADDRESS.fullmatch(device.name) else ""
            gpus.setdefault((driver, pdev), Gpu(host, driver, pdev, device)).nodes.add(node.name)
    # With a card node alone, a device only drives a display.
    return [
        gpu
        for gpu in gpus.values()
        if gpu.driver in DRIVERS or not all(node.startswith("card") for node in gpu.nodes)
    ]


def _present_clients(host: Host, gpus: list[Gpu]) -> list[Client]:
    majors = read_text(host.proc / "devices")
    if majors is not None and not {"drm", "accel"} & set(majors.split()):
        return []  # no DRM driver is loaded, so skip the search of every descriptor
    # Some drivers wake the device to write a client's fdinfo.
    asleep = {
        node
        for gpu in gpus
        if gpu.folder and read_text(gpu.folder / "power/runtime_status") == "suspended"
        for node in gpu.nodes
    }
    proc = str(host.proc)
    return read_responsive_clients(fdinfo_paths(proc, numeric_entries(proc), asleep))
