"""Made-up machines with the PMUs of real CPU models, and a kernel that keeps their rules."""

import errno
import itertools
import os
import struct
from types import SimpleNamespace

from pmuctl import Host
from pmuctl_kernel_pe._syscalls import Kernel
from support.data import write_tree

_X86 = "edge=config:18 inv=config:23 cmask=config:24-31"
INTEL = (
    f"event=config:0-7 umask=config:8-15,40-47 {_X86} any=config:21 eq=config:36 "
    "offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23"
)
AMD = f"event=config:0-7,32-35 umask=config:8-15 {_X86}"
UNCORE = (
    "event=config:0-7,21 umask=config:8-15,32-63 edge=config:18 inv=config:23 thresh=config:24-31 "
    "ch_mask=config2:0-11 fc_mask=config2:12-14 occ_sel=config:14-15 filter_tid=config1:0-8 "
    "filter_state=config1:17-23 filter_opc=config1:41-50 filter_nc=config1:62"
)
AMD_UNCORE = (
    "event=config:0-7,32-37 umask=config:8-15,24-27 enallslices=config:46 enallcores=config:47 "
    "sliceid=config:48-50 threadmask=config:56-57 rdwrmask=config:8-9"
)
_FRACTIONS = "retiring bad-spec fe-bound be-bound heavy-ops br-mispredict fetch-lat mem-bound"
_ARM_EVENTS = {
    "cpu_cycles": 0x11,
    "op_retired": 0x3A,
    "op_spec": 0x3B,
    "stall_slot_backend": 0x3D,
    "stall_slot_frontend": 0x3E,
    "stall_slot": 0x3F,
}
_SERVER = "cha_0 cha_1 imc_0 imc_1 iio_0 irp_0 m2m_0 m2pcie_0 m3upi_0 upi_0 pcu ubox b2cmi_0"
_CLIENT = "cbox_0 cbox_1 arb clock imc_0 imc_free_running_0 imc_free_running_1 hac_arb_0 cncu"
#: Each model's PERF_CPUID, its cores, and its uncore PMUs.
MODELS = {
    "skylake": ("GenuineIntel-6-5E-3", "old", _CLIENT),
    "cascadelake": ("GenuineIntel-6-55-7", "old", _SERVER),
    "icelake": ("GenuineIntel-6-6A-6", "first level", _SERVER),
    "sapphirerapids": ("GenuineIntel-6-8F-8", "large", _SERVER),
    "graniterapids": ("GenuineIntel-6-AD-1", "large", _SERVER),
    "sierraforest": ("GenuineIntel-6-AF-3", "small", _SERVER),
    "alderlake": ("GenuineIntel-6-97-2", "hybrid", _CLIENT),
    "meteorlake": ("GenuineIntel-6-AA-4", "hybrid", _CLIENT),
    "lunarlake": ("GenuineIntel-6-BD-1", "hybrid", _CLIENT),
    "zen3": ("AuthenticAMD-25-1-1", "amd", ""),
    "zen4": ("AuthenticAMD-25-11-1", "amd", ""),
    "zen5": ("AuthenticAMD-26-2-1", "amd", ""),
}


class Cpu:
    """One package of two cores, each with two threads."""

    def __init__(self, root, model=None):
        self.root, self.host = root, Host.under(root)
        self.cpuid = ""
        self._types = itertools.count(20)
        cpus = "sys/devices/system/cpu"
        self.write({f"{cpus}/{name}": "0-3" for name in ("online", "present", "possible")})
        self.write({f"{cpus}/smt/active": 1, "proc/sys/kernel/perf_event_paranoid": -1})
        for cpu in range(4):
            siblings = f"{cpu & 2}-{cpu | 1}"
            facts = {"physical_package_id": 0, "die_id": 0, "core_id": cpu // 2}
            facts |= {"thread_siblings_list": siblings, "core_cpus_list": siblings}
            facts |= {"package_cpus_list": "0-3", "die_cpus_list": "0-3"}
            self.write({f"{cpus}/cpu{cpu}/topology/{name}": text for name, text in facts.items()})
        self.add("software", 1)
        if model:
            self._add_model(*MODELS[model])

    @property
    def environment(self):
        return {"PERF_CPUID": self.cpuid, "SYSFS_PATH": str(self.host.sys)}

    def write(self, files):
        write_tree(self.root, {name: f"{text}\n" for name, text in files.items()})

    def add(self, name, type=None, formats="", events=None, **files):
        files["type"] = type or next(self._types)
        files |= {f"format/{k}": v for k, v in (each.split("=") for each in formats.split())}
        files |= {f"events/{key}": text for key, text in (events or {}).items()}
        self.write({f"sys/bus/event_source/devices/{name}/{f}": v for f, v in files.items()})

    def add_arm(self, name, midr, slots, cpus=range(4)):
        events = {name: f"event={code:#x}" for name, code in _ARM_EVENTS.items()}
        listed = f"{cpus[0]}-{cpus[-1]}"
        self.add(name, None, "event=config:0-15", events, cpus=listed, **{"caps/slots": hex(slots)})
        folder = "sys/devices/system/cpu/cpu{}/regs/identification/midr_el1"
        self.write({folder.format(cpu): f"{midr:#018x}" for cpu in cpus})

    def _add_model(self, cpuid, cores, uncore):
        self.cpuid = cpuid
        names = [f"topdown-{name}" for name in _FRACTIONS.split()]
        large = {"slots": "event=0x00,umask=0x4"}
        large |= {name: f"event=0x00,umask={0x80 + at:#x}" for at, name in enumerate(names)}
        codes = (0xC2, 0x73, 0x71, 0x74)
        small = {name: f"event={code:#x}" for name, code in zip(names, codes, strict=False)}
        if cores == "hybrid":
            self.add("cpu_core", 4, INTEL, large, cpus="0-1")
            self.add("cpu_atom", 10, INTEL, small, cpus="2-3")
        else:
            events = {"large": large, "small": small, "first level": dict([*large.items()][:5])}
            self.add("cpu", 4, AMD if cores == "amd" else INTEL, events.get(cores))
        for name in uncore.split():
            self.add(f"uncore_{name}", None, f"{UNCORE} cmask=config:24-31", cpumask=0)
        for name in ("amd_l3", "amd_df", "amd_umc_0", "amd_umc_1") if cores == "amd" else ():
            self.add(name, None, AMD_UNCORE, cpumask=0)
        self._add_numbered("msr", "tsc aperf mperf smi")
        domains = " ".join(f"energy-{name}" for name in ("pkg", "ram", "cores", "gpu", "psys"))
        self._add_numbered("power", domains, cpumask=0)
        if cores == "amd":
            lookups = (f"mem_iommu_tlb_{table}" for table in ("pte", "pde"))
            names = (f"{each}_{end}" for each in (*lookups, "int_dte") for end in ("hit", "mis"))
            self._add_numbered("amd_iommu_0", " ".join(names), cpumask=0)
        else:
            states = " ".join(f"c{number}-residency" for number in (1, 2, 3, 6, 7, 8, 9, 10))
            self._add_numbered("cstate_core", states, cpumask="0,2")
            self._add_numbered("cstate_pkg", states, cpumask=0)
            self._add_numbered("cstate_module", states, cpumask=0)

    def _add_numbered(self, pmu, names, **files):
        events = {name: f"event={number:#x}" for number, name in enumerate(names.split(), 1)}
        self.add(pmu, None, "event=config:0-63", events, **files)


def made_up_count(attr):
    """From 1e8 to 1e9, and the same as made_up_counts.c gives."""
    mixed = 0
    for word in attr.type, attr.config, attr.config1, attr.config2, attr.flags >> 4 & 3:
        mixed = (mixed + word + 1) * 0x9E3779B97F4A7C15 % 2**64
        mixed ^= mixed >> 29
    return 10**8 + mixed % (9 * 10**8)


SLOTS, FRACTIONS = 0x400, range(0x8000, 0x8800, 0x100)


class RuleKernel(Kernel):
    """Refuses the groups that Linux refuses, and has groups take turns on the counters.

    At each read after the first, an event has gained `count(attr)` for the share that it ran.
    Unless it is `crowded`, every group that fits runs all the time.
    """

    def __init__(
        self, counters=8, count=made_up_count, *, slots=(4,), watchdog=False, crowded=True
    ):
        self.counters, self.count, self._slots = counters, count, slots
        self._held, self._crowded = int(watchdog), crowded
        self.events = {}
        #: The groups that were read, each a list of attrs.
        self.groups = []
        #: Multiplies the counts of a group, as the work does that it happens to see.
        self.skew = lambda number: 1
        self._numbers = itertools.count(3)

    def _pmu(self, attr):
        return (attr.config >> 32 or 4) if attr.type in (0, 3) else attr.type

    def _is_fixed(self, attr):
        return attr.type in self._slots and attr.config in (SLOTS, *FRACTIONS)

    def _needed(self, attrs):
        return sum(attr.type != 1 and not self._is_fixed(attr) for attr in attrs)

    def _is_refused(self, attrs):
        fixed = [attr.config for attr in attrs if self._is_fixed(attr)]
        is_led = self._is_fixed(attrs[0]) and attrs[0].config == SLOTS
        return (
            len({self._pmu(attr) for attr in attrs if attr.type != 1}) > 1
            or self._needed(attrs) > self.counters
            or len(fixed) > len(set(fixed))
            or (set(fixed) - {SLOTS} and not is_led)
        )

    def open(self, attr, pid, cpu, leader=-1, cgroup=False):
        group = self.events[leader].group if leader >= 0 else []
        if self._is_refused([*(event.attr for event in group), attr]):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        group.append(event := SimpleNamespace(attr=attr, cpu=cpu, group=group, reads=0))
        self.events[number := next(self._numbers)] = event
        return number

    def close(self, descriptor):
        event = self.events.pop(descriptor)
        event.group[:] = [other for other in event.group if other is not event]

    def enable(self, descriptor):
        pass

    def read(self, descriptor, size):
        leader = self.events[descriptor]
        attrs = [event.attr for event in leader.group]
        if not leader.reads:
            leader.number = len(self.groups)
            self.groups.append([attr for attr in attrs if attr.type != 1])
        turns, leader.reads = leader.reads, leader.reads + 1
        share = self._share(leader, attrs)
        scale = turns * share * self.skew(leader.number)
        times = turns * 10**9, int(turns * 10**9 * share)
        fields = [len(attrs), *times, *(round(scale * self.count(attr)) for attr in attrs)]
        return struct.pack(f"{len(fields)}Q", *fields)

    def _share(self, leader, attrs):
        free = self.counters - self._held
        if self._needed(attrs) > free:
            return 0
        if not self._crowded:
            return 1
        pmus = {self._pmu(attr) for attr in attrs if attr.type != 1}
        rivals = [e.attr for e in self.events.values() if e.cpu == leader.cpu]
        return 1 if self._needed([a for a in rivals if self._pmu(a) in pmus]) <= free else 0.5
