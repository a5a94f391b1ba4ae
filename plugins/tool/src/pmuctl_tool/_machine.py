"""Facts about the machine, as sysfs and procfs state them. What they don't state is missing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from pmuctl import Host, Missing, parse_cpu_list, read_text

_NO_CPUS = Missing("sysfs does not list the CPUs", unsupported=True)
_NO_TOPOLOGY = Missing("sysfs does not describe the CPUs' topology", unsupported=True)
_NO_PACKAGES = Missing("sysfs does not say which package each CPU is in")
_NO_FIRMWARE = Missing("the firmware's tables are hidden, as in a container", "ask on the host")
_NO_SLOTS = Missing("no core PMU states its slots per cycle; only Arm's do", unsupported=True)
_MIXED_SLOTS = Missing("the machine's kinds of core differ in slots per cycle", unsupported=True)
_NO_TSC = Missing(
    "nothing on this machine states the rate of a time stamp counter",
    "on x86, count msr/tsc/ on one CPU and divide by the time",
    unsupported=True,
)


class Machine:
    """One method for each fact. Facts that CPU hotplug changes are looked up at each call."""

    def __init__(self, host: Host, measured: Sequence[int]) -> None:
        self._host = host
        self._folder = host.sys / "devices/system/cpu"
        self._measured = frozenset(measured)
        self._listed: str | None = None
        self._online: tuple[int, ...] = ()
        # Each core's online CPUs, and its package and die.
        self._known_cores: dict[tuple[int, ...], tuple[int, int]] = {}
        self._tsc_hertz: int | Missing | None = None

    def _cpus(self, name: str) -> tuple[int, ...]:
        try:
            return parse_cpu_list(read_text(self._folder / name) or "")
        except ValueError:
            return ()

    def _lacking(self, name: str, absent: Missing) -> Missing:
        """A file that is there may be readable next time."""
        if os.path.exists(path := self._folder / name):
            return Missing(f"{path} could not be read, or is not complete")
        return absent

    def _online_cpus(self) -> tuple[int, ...]:
        listed = read_text(self._folder / "online")
        if listed != self._listed or not self._online:
            self._listed, self._known_cores = listed, {}
            self._online = self._host.online_cpus() if self._cpus("online") else ()
        return self._online

    def _cores(self) -> dict[tuple[int, ...], tuple[int, int]]:
        online = self._online_cpus()
        if not self._known_cores:
            # By siblings, since core numbers repeat from cluster to cluster on some Arm machines.
            cores = {self._cpus(f"cpu{cpu}/topology/thread_siblings_list") for cpu in online}
            if () not in cores:
                self._known_cores = {cpus: self._host.cpu_topology(cpus[0])[:2] for cpus in cores}
        return self._known_cores

    def _no_topology(self) -> Missing:
        return self._lacking(f"cpu{min(self._online, default=0)}/topology", _NO_TOPOLOGY)

    def _count_places(self, depth: int) -> int | Missing:
        places = {place[:depth] for place in self._cores().values()}
        if any(place[0] < 0 for place in places):
            self._known_cores = {}
            return _NO_PACKAGES
        return len(places) or self._no_topology()

    def num_cpus(self) -> int | Missing:
        return len(self._cpus("present")) or self._lacking("present", _NO_CPUS)

    def num_cpus_online(self) -> int | Missing:
        return len(self._online_cpus()) or self._lacking("online", _NO_CPUS)

    def num_cores(self) -> int | Missing:
        return len(self._cores()) or self._no_topology()

    def num_dies(self) -> int | Missing:
        return self._count_places(2)

    def num_packages(self) -> int | Missing:
        return self._count_places(1)

    def smt_on(self) -> int | Missing:
        cores = self._cores()
        return int(any(len(cpus) > 1 for cpus in cores)) if cores else self._no_topology()

    def core_wide(self) -> int | Missing:
        smt, measured = self.smt_on(), self._measured
        if isinstance(smt, Missing):
            return smt
        if not smt or not measured:
            return int(not smt)
        return int(all(measured.issuperset(c) or measured.isdisjoint(c) for c in self._cores()))

    def target_cpu(self) -> int:
        return int(bool(self._measured))

    def has_pmem(self) -> int | Missing:
        # ACPI's table of NVDIMMs is there without a driver; other firmware needs one.
        sysfs = self._host.sys
        if any(sysfs.glob("firmware/acpi/tables/NFIT")) or any(
            sysfs.glob("bus/nd/devices/region*")
        ):
            return 1
        is_hidden = not (sysfs / "firmware/acpi").exists()
        has_nvdimm_bus = is_hidden and any(sysfs.glob("bus/acpi/devices/ACPI0012:*"))
        return _NO_FIRMWARE if has_nvdimm_bus else 0

    def slots(self) -> int | Missing:
        files = self._host.sys.glob("bus/event_source/devices/*/caps/slots")
        try:
            stated = {int(read_text(file) or "", 0) for file in files}
        except ValueError:
            return Missing("a core PMU's slots per cycle could not be read")
        if len(stated) > 1:
            return _MIXED_SLOTS
        return max(stated, default=0) or _NO_SLOTS

    def system_tsc_freq(self) -> int | Missing:
        if self._tsc_hertz is None:
            try:
                self._tsc_hertz = self._stated_tsc_hertz() or _NO_TSC
            except OSError as error:
                return Missing(str(error))
        return self._tsc_hertz

    def _stated_tsc_hertz(self) -> int | None:
        kilohertz = read_text(self._folder / "cpu0/tsc_freq_khz") or ""
        if kilohertz.isdecimal():
            return int(kilohertz) * 1000
        text = read_text(path := self._host.proc / "cpuinfo")
        if text is None and os.path.exists(path):
            raise OSError(f"{path} could not be read")
        first_cpu = (text or "").partition("\n\n")[0]
        pairs = (line.partition(":") for line in first_cpu.splitlines())
        cpu = {key.strip(): value.strip() for key, _, value in pairs}
        flags = cpu.get("flags", "").split()
        if "hypervisor" in flags:
            # The kernel shows the rate that the hypervisor told it, unless it can see the core's.
            varies = "aperfmperf" in flags or (self._folder / "cpu0/cpufreq").exists()
            stated = re.fullmatch(r"\d+\.\d+", cpu.get("cpu MHz", ""))
            if stated and "tsc_known_freq" in flags and not varies:
                return round(float(stated[0]) * 1e6)
            return None
        # Intel's counter runs at the nominal frequency, which older models have in their names.
        stated = re.search(r"^Intel.* @ (\d+\.\d+)GHz$", cpu.get("model name", ""))
        return round(float(stated[1]) * 1e9) if stated and "constant_tsc" in flags else None
