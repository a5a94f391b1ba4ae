"""Finds the GPUs and NPUs: in sysfs, and by the clients that they have now."""

from __future__ import annotations

import os
import re
from collections import Counter
from pathlib import Path

from pmuctl import Host, Missing, list_folder, read_text, run_as_root, safe_name
from pmuctl_drm._drivers import DRIVERS, EXAMPLE, FDINFO_NAMES, NVIDIA, UNKNOWN
from pmuctl_drm._fdinfo import Client, Key
from pmuctl_drm._procfs import KFD, NODE, find_descriptors, process_ids, read_responsive_clients

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
#: For a device that does not state its autosuspend delay.
_USUAL_DELAY_MS = 5000
#: `top` and `export` look for devices at every read, which must not keep one awake. So a GPU that
#: may suspend has its clients read only so often: by its folder, when that was and what they gave.
_SURVEY_REST_NS = 60 * 10**9
_surveys: dict[Path | None, tuple[int, list[Client]]] = {}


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
        #: The nodes of devices that only drive a display.
        self.display_nodes: set[str] = set()
        #: What its clients reported when it was found.
        self.seen: dict[Key, None] = {}
        self._vram_size = 0

    def _text(self, name: str) -> str:
        """Only for files that the kernel writes without waking the device."""
        return (self.folder and read_text(f"{self.folder}/{name}")) or ""

    def is_asleep(self) -> bool:
        return self._text("power/runtime_status").startswith("suspend")

    def timer_restarted_by_reads(self) -> int | None:
        """Its autosuspend delay in nanoseconds, if it has one that reading a client restarts."""
        if not self.known.wakes or self._text("power/control") == "on":
            return None
        if self._text("power/runtime_status") in ("", "unsupported"):
            return None
        try:
            delay = int(self._text("power/autosuspend_delay_ms"))
        except ValueError:
            delay = _USUAL_DELAY_MS
        return delay * 10**6 if delay >= 0 else None

    def lights_a_screen(self) -> bool:
        """If so, it stays awake whatever we do."""
        outputs = self.folder.glob("drm/card*/card*-*") if self.folder else ()
        states = ((read_text(each / "enabled"), read_text(each / "dpms")) for each in outputs)
        return ("enabled", "On") in states

    def vram_size(self) -> int:
        """In bytes; 0 if sysfs does not say."""
        if not self._vram_size and (text := self._text("mem_info_vram_total")).isdecimal():
            self._vram_size = int(text)
        return self._vram_size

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
    gpus, displays = _in_sysfs(host)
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
        gpu.display_nodes = {node for display in displays for node in display.nodes}
        gpu.is_only_one = names[gpu.name] == 1
        if gpu.pdev:
            long_name = f"{gpu.name}_{_pmu_name(gpu.pdev)}"
            gpu.aliases = [long_name if gpu.is_only_one else gpu.name]
            gpu.name = gpu.name if gpu.is_only_one else long_name
    return gpus


def _in_sysfs(host: Host) -> tuple[list[Gpu], list[Gpu]]:
    """The GPUs, and the devices that only drive a display."""
    gpus: dict[tuple[str, str], Gpu] = {}
    for node in [*host.sys.glob("class/drm/*"), *host.sys.glob("class/accel/*")]:
        if NODE.fullmatch(node.name) and (node / "device/driver").exists():
            device = Path(os.path.realpath(node / "device"))
            driver = os.path.basename(os.path.realpath(device / "driver"))
            driver = FDINFO_NAMES.get(driver, driver)
            pdev = device.name if _PCI_ADDRESS.fullmatch(device.name) else ""
            gpus.setdefault((driver, pdev), Gpu(host, driver, pdev, device)).nodes.add(node.name)
    # NVIDIA's driver has DRM nodes only with a further module, which servers often leave out.
    bound = host.sys / "bus/pci/drivers" / NVIDIA
    for pdev in filter(_PCI_ADDRESS.fullmatch, list_folder(bound)):
        gpus.setdefault(
            (NVIDIA, pdev), Gpu(host, NVIDIA, pdev, Path(os.path.realpath(bound / pdev)))
        )
    # With a card node alone, a device only drives a display.
    displays = [
        gpu
        for gpu in gpus.values()
        if gpu.driver not in (*DRIVERS, NVIDIA) and all(n.startswith("card") for n in gpu.nodes)
    ]
    return [gpu for gpu in gpus.values() if gpu not in displays], displays


def _present_clients(host: Host, gpus: list[Gpu]) -> list[Client]:
    majors = read_text(host.proc / "devices")
    if majors is not None and not {"drm", "accel"} & set(majors.split()):
        return []  # no DRM driver is loaded, so skip the search of every descriptor
    now, unread = host.clock(), {KFD}
    remembered: list[Client] = []
    surveyed = []
    for gpu in gpus:
        delay, (at, clients) = gpu.timer_restarted_by_reads(), _surveys.get(gpu.folder, (0, []))
        is_recent = (
            delay is not None and clients and 0 <= now - at < max(_SURVEY_REST_NS, 3 * delay)
        )
        if is_recent or gpu.is_asleep():
            unread |= {*gpu.nodes, ""}  # a descriptor on an unknown node may be this device's
            remembered += clients
        elif delay is not None:
            surveyed.append(gpu)
    found, _ = find_descriptors(str(host.proc), process_ids(str(host.proc)))
    clients = read_responsive_clients([each for each in found if each.node not in unread])
    _surveys.update({gpu.folder: (now, list(filter(gpu.owns, clients))) for gpu in surveyed})
    return clients + remembered


def why_no_gpu(host: Host) -> Missing:
    classes = host.sys / "class"
    for folder in classes / "drm", classes / "accel":
        try:
            names = os.listdir(folder)
        except PermissionError:
            return Missing(f"{folder} may not be read", run_as_root())
        except OSError:
            continue
        if any(NODE.fullmatch(name) and not (folder / name).exists() for name in names):
            return Missing(
                f"the GPUs in {folder} link to folders that are hidden here",
                "give the container the host's /sys/devices too",
            )
    nodes = [*list_folder(host.dev / "dri"), *list_folder(host.dev / "accel")]
    if any(name.startswith(("renderD", "accel")) for name in nodes):
        return Missing(
            f"{host.dev} has a GPU's node, but {classes} hides the GPU and no client shows it",
            "give the container the host's /sys, or start a client first",
        )
    return Missing(f"no GPU or NPU was found in {classes}", unsupported=True)
