"""Facts about the machine, as sysfs and procfs state them. What they don't state is missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from pmuctl import Host, Missing, parse_cpu_list, read_text

_NO_CPUS = Missing("sysfs does not list the CPUs", unsupported=True)
_NO_TOPOLOGY = Missing("sysfs does not describe the CPUs' topology", unsupported=True)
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
        self._online: tuple[int, ...] = ()
        # Each core's online CPUs, and its package and die.
        self._known_cores: dict[tuple[int, ...], tuple[int, int]] = {}

    def _cpus(self, name: str) -> tuple[int, ...]:
        try:
            return parse_cpu_list(read_text(self._folder / name) or "")
        except ValueError:
            return ()

    def _cores(self) -> dict[tuple[int, ...], tuple[int, int]]:
        online = self._cpus("online")
        if online != self._online:
            # By siblings, since core numbers repeat from cluster to cluster on some Arm machines.
            cores = {self._cpus(f"cpu{cpu}/topology/thread_siblings_list") for cpu in online}
            self._online = online
            self._known_cores = (
                {}
                if () in cores
                else {cpus: self._host.cpu_topology(cpus[0])[:2] for cpus in cores}
            )
        return self._known_cores

    def num_cpus(self) -> int | Missing:
        return len(self._cpus("present")) or _NO_CPUS

    def num_cpus_online(self) -> int | Missing:
        return len(self._cpus("online")) or _NO_CPUS

    def num_cores(self) -> int | Missing:
        return len(self._cores()) or _NO_TOPOLOGY

    def num_dies(self) -> int | Missing:
        return len(set(self._cores().values())) or _NO_TOPOLOGY

    def num_packages(self) -> int | Missing:
        return len({package for package, _ in self._cores().values()}) or _NO_TOPOLOGY

    def smt_on(self) -> int | Missing:
        cores = self._cores()
        return int(any(len(cpus) > 1 for cpus in cores)) if cores else _NO_TOPOLOGY

    def core_wide(self) -> int | Missing:
        smt, measured = self.smt_on(), self._measured
        if isinstance(smt, Missing):
            return smt
        if not smt or not measured:
            return int(not smt)
        return int(all(measured.issuperset(c) or measured.isdisjoint(c) for c in self._cores()))

    def target_cpu(self) -> int:
        return int(bool(self._measured))

    def has_pmem(self) -> int:
        # ACPI's table of NVDIMMs is there without a driver; other firmware needs one.
        sysfs = self._host.sys
        return int(
            any(sysfs.glob("firmware/acpi/tables/NFIT"))
            or any(sysfs.glob("bus/nd/devices/region*"))
        )

    def slots(self) -> int | Missing:
        files = self._host.sys.glob("bus/event_source/devices/*/caps/slots")
        try:
            stated = {int(read_text(file) or "", 0) for file in files}
        except ValueError:
            return _NO_SLOTS
        if len(stated) > 1:
            return _MIXED_SLOTS
        return max(stated, default=0) or _NO_SLOTS

    def system_tsc_freq(self) -> int | Missing:
        return self._tsc_hertz or _NO_TSC

    @cached_property
    def _tsc_hertz(self) -> int | None:
        kilohertz = read_text(self._folder / "cpu0/tsc_freq_khz") or ""
        if kilohertz.isdecimal():
            return int(kilohertz) * 1000
        first_cpu = (read_text(self._host.proc / "cpuinfo") or "").partition("\n\n")[0]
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
