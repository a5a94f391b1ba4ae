"""Finds the kernel's PMUs in sysfs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pmuctl import Capability, Host, Missing, Pmu, Scope, list_folder, parse_cpu_list, read_text
from pmuctl_kernel_pe._generic import (
    BREAKPOINT,
    HARDWARE,
    PMU_TYPE_SHIFT,
    RAW,
    SOFTWARE,
    TRACEPOINT,
)
from pmuctl_kernel_pe._syscalls import Kernel

if TYPE_CHECKING:
    from pmuctl_kernel_pe._tracefs import Tracefs

_Owner = TypeVar("_Owner")
_Helper = TypeVar("_Helper")
_Probe = Callable[["Source", Capability], bool | None]

# Their types are part of the kernel's interface, so they work without sysfs too.
_FIXED = {"software": SOFTWARE, "tracepoint": TRACEPOINT, "breakpoint": BREAKPOINT}

_NO_CORE_PMU = Missing(
    "the kernel offers no hardware counters for this CPU, as is usual in a virtual machine",
    "turn on the VM's virtual PMU (QEMU: -cpu host), or use a bare-metal machine",
    unsupported=True,
)
_ALL_OFFLINE = Missing("all the CPUs of this PMU are offline", unsupported=True)
# How the PMUs of a CPU with several kinds of core are named.
_ARM_CORES = ("armv", "apple_")
_KINDS_OF_CORE = ("cpu_", *_ARM_CORES)
#: The seconds for looking a name up, which may mean running perf.
TABLE_TIMEOUT = 30
_DETAILS = (".scale", ".unit", ".snapshot", ".per-pkg")
SHOW_SYSFS = "in a container, mount all of the host's /sys (docker run -v /sys:/sys:ro)"
_KINDS_HIDDEN = Missing(
    "this CPU has several kinds of core, and their PMUs' folders in sysfs cannot be read",
    SHOW_SYSFS,
)


class Machine:
    """What the PMUs of one discovery share."""

    def __init__(self, host: Host, kernel: Kernel, settings: Mapping[str, Any] = {}) -> None:
        self.host = host
        self.settings = settings
        self.kernel = kernel
        self.sources: list[Source] = []
        #: The PMUs that sysfs names, but whose folders are masked.
        self.hidden: list[str] = []
        self._helpers: dict[object, Any] = {}

    @cached_property
    def cores(self) -> list[Source]:
        return [source for source in self.sources if source.is_core]

    @cached_property
    def hidden_cores(self) -> int:
        return sum(name.startswith(_KINDS_OF_CORE) for name in self.hidden)

    @cached_property
    def by_type(self) -> dict[int, Source]:
        """The PMU of each type. RAW is some core PMU's on every machine: by default CPU 0's."""
        first = min(self.cores, key=lambda core: core.cpus or (1 << 32,))
        return {RAW: first} | {source.type: source for source in self.sources}

    @cached_property
    def tracefs(self) -> Tracefs:
        from pmuctl_kernel_pe._tracefs import Tracefs

        return Tracefs(self.host)

    def helper(self, make: Callable[[_Owner], _Helper], owner: _Owner) -> _Helper:
        """`make(owner)`, made only once. Modules that build on this one keep their caches here."""
        if (make, owner) not in self._helpers:
            self._helpers[make, owner] = make(owner)
        made: _Helper = self._helpers[make, owner]
        return made


class Source:
    """One PMU of the kernel: the `state` of its `Pmu`. Files are read when first needed."""

    def __init__(self, machine: Machine, name: str, type: int, folder: Path | None = None) -> None:
        self.machine = machine
        self.name = name
        self.type = type
        self.folder = folder
        self.absent: Missing | None = None
        core_cpus, mask = self._cpu_list("cpus"), self._cpu_list("cpumask")
        self.is_core = name in ("cpu", "cpum_cf") or core_cpus is not None
        #: Counts for a whole package or the like, and is opened on one CPU of each.
        self.is_uncore = not self.is_core and mask is not None
        self.cpus = core_cpus if self.is_core else mask
        if self.cpus == ():
            self.absent = self.absent or _ALL_OFFLINE

    def text(self, file: str) -> str | None:
        return read_text(f"{self.folder}/{file}") if self.folder else None

    def _cpu_list(self, file: str) -> tuple[int, ...] | None:
        if not (self.folder and os.access(f"{self.folder}/{file}", os.F_OK)):
            return None
        if (text := self.text(file)) is not None:
            with suppress(ValueError):
                return parse_cpu_list(text)
        # Opened on every CPU instead, a package's counter would be added up many times.
        self.absent = Missing(f"{self.folder}/{file} gives no list of the CPUs to count on")
        return ()

    def _files(self, folder: str) -> list[str]:
        return list_folder(self.folder / folder) if self.folder else []

    @cached_property
    def second_name(self) -> str | None:
        return self.text("alias")

    @cached_property
    def formats(self) -> dict[str, str]:
        """Each term and the bits that it fills, such as `config:0-7,32-35`."""
        return {term: self.text(f"format/{term}") or "" for term in self._files("format")}

    @cached_property
    def _event_folder(self) -> list[str]:
        return self._files("events")

    @cached_property
    def event_files(self) -> dict[str, str]:
        """The files that define events, by their names in lower case."""
        return {file.lower(): file for file in self._event_folder if not file.endswith(_DETAILS)}

    @cached_property
    def event_details(self) -> set[str]:
        """The files beside those, such as `energy-pkg.scale`."""
        return {file for file in self._event_folder if file.endswith(_DETAILS)}

    @cached_property
    def is_hybrid(self) -> bool:
        """Whether it is one of several kinds of core. The others may have no PMU."""
        machine = self.machine
        if not self.is_core or len(machine.cores) + machine.hidden_cores > 1:
            return self.is_core
        # Each of Arm's kinds needs its own entry in the firmware's tables, and a driver.
        if not (self.cpus and self.name.startswith(_ARM_CORES)):
            return False
        return not set(machine.host.online_cpus()) <= set(self.cpus)

    @property
    def extension(self) -> int:
        """The extended type: the bits that send a hardware or cache config to this core PMU."""
        return self.type << PMU_TYPE_SHIFT if self.is_hybrid else 0


def discover(host: Host, kernel: Kernel, probe: _Probe, settings: Mapping[str, Any]) -> list[Pmu]:
    """`probe` finds a PMU's capability out by trial."""
    machine = Machine(host, kernel, settings)
    devices = host.sys / "bus/event_source/devices"
    names = list_folder(devices)
    found: dict[int, Source] = {}
    for name in sorted(names, key=_natural_order):
        text = read_text(devices / name / "type")
        if not text:
            machine.hidden.append(name)
        elif text.isdecimal() and len(text) <= 10 and int(text) < 1 << 31:
            found.setdefault(int(text), Source(machine, name, int(text), devices / name))
    if not any(source.is_core for source in found.values()):
        stand_in = Source(machine, "cpu", HARDWARE if RAW in found else RAW)
        if machine.hidden_cores > 1:
            stand_in.absent = _KINDS_HIDDEN  # the kernel would count on one kind alone
        # With no sysfs to go by, let the kernel answer when the event is opened.
        elif found and not machine.hidden_cores and "cpu" not in machine.hidden:
            stand_in.absent = _NO_CORE_PMU
        found[stand_in.type] = stand_in
    for name, type in _FIXED.items():
        if type not in found and (name not in names or name in machine.hidden):
            found[type] = Source(machine, name, type)
    machine.sources = sorted(found.values(), key=lambda source: not source.is_core)
    taken = {source.name for source in machine.sources}
    return [_pmu(source, taken, probe) for source in machine.sources]


def _natural_order(name: str) -> tuple[str, int, str]:
    stem = name.rstrip("0123456789")
    return stem, len(name), name


def _pmu(source: Source, taken: set[str], probe: _Probe) -> Pmu:
    model = source.text("caps/pmu_name") if source.is_core else None
    return Pmu(
        source.name,
        aliases=[alias for alias in aliases_of(source) if alias not in taken],
        index=source.type,
        labels={"model": model} if model else {},
        sysfs_path=source.folder,
        subject="energy" if source.name.startswith("power") else "cpu",
        scope=Scope.LISTED_CPUS if source.is_uncore else Scope.EACH,
        cpus=source.cpus if source.is_uncore or source.is_hybrid else None,
        merges=not source.is_core and any(_without_instance(n) != n for n in _names(source)),
        may_block=False,
        timeout=TABLE_TIMEOUT,
        capabilities={},
        probe_capability=partial(probe, source),
        absent=source.absent,
        state=source,
    )


def _names(source: Source) -> list[str]:
    return [source.name, *filter(None, [source.second_name])]


def aliases_of(source: Source) -> list[str]:
    """Its name and its second name, each with and without `uncore_` and the instance's number."""
    aliases = []
    for name in _names(source):
        for each in (name, _without_instance(name)):
            aliases += [each, each.removeprefix("uncore_")]
    return [alias for alias in dict.fromkeys(aliases) if alias]


def _without_instance(name: str) -> str:
    # Fewer than three hex digits are more likely a word, as in cpum_cf or amd_df.
    stem, _, last = name.rpartition("_")
    if stem and len(last) > 2 and not last.strip("0123456789abcdef"):
        return stem
    return name.rstrip("0123456789").removesuffix("_")
