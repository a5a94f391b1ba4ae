"""A PMU: a named source of events."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, get_args

import attrs

from pmuctl._api.fields import names, one_of, positional
from pmuctl._api.readings import Missing

if TYPE_CHECKING:
    from pmuctl._api.run import Run

Subject = Literal[
    "", "time", "cpu", "memory", "storage", "network", "gpu", "energy", "sensors", "work"
]
is_subject = one_of(*get_args(Subject))


class Scope(enum.Enum):
    """How often a PMU is opened."""

    #: Once, whatever the target; it counts everything that the device does.
    DEVICE = "device"
    #: Once, and it counts the whole target.
    TARGET = "target"
    #: For each CPU or thread of the target.
    EACH = "each"
    #: For each of the PMU's own `cpus`, whatever the target.
    LISTED_CPUS = "listed_cpus"

    @property
    def per_cpu(self) -> bool:
        """Whether batches are made per CPU or thread, across the plugin's PMUs."""
        return self is Scope.EACH or self is Scope.LISTED_CPUS


class Capability(enum.Enum):
    """The kernel's `PERF_PMU_CAP_*` flags."""

    NO_INTERRUPT = enum.auto()
    NO_NMI = enum.auto()
    AUX_NO_SG = enum.auto()
    EXTENDED_REGS = enum.auto()
    EXCLUSIVE = enum.auto()
    ITRACE = enum.auto()
    NO_EXCLUDE = enum.auto()
    AUX_OUTPUT = enum.auto()
    EXTENDED_HW_TYPE = enum.auto()
    AUX_PAUSE = enum.auto()
    AUX_PREFER_LARGE = enum.auto()


# A PMU that lives in user space can neither sample nor tell privilege levels apart.
_TOOL_PROVIDED = MappingProxyType(
    dict.fromkeys(Capability, False) | {Capability.NO_INTERRUPT: True, Capability.NO_EXCLUDE: True}
)


@attrs.frozen(eq=False, kw_only=True, field_transformer=positional("name"))
class Pmu:
    """A source of events, as `discover` yields it. Only `name` is required."""

    #: Unique, and starts with the plugin's name.
    name: str = attrs.field(kw_only=False)
    #: Other names. One that several PMUs share selects them all.
    aliases: tuple[str, ...] = attrs.field(default=(), converter=names)
    #: Its place in the plugin's type range; by default, its place in `discover`'s order.
    index: int | None = None
    #: What stays the same when the device is renumbered, such as a serial; by default, `name`.
    identity: str = attrs.field(default=attrs.Factory(lambda pmu: pmu.name, takes_self=True))
    #: Facts such as `model` and `serial`. PMUs with one `serial` are taken for one device.
    labels: Mapping[str, str] = attrs.field(factory=dict)
    #: Its physical device, if that has no `serial`, as in `pci:0000:03:00.0`. An expression that
    #: names events of several plugins is computed from the PMUs of each such device.
    device: str = ""
    #: What people call its device, as in `sda` or `GPU 0`. By default, `name` after the plugin's.
    known_as: str = ""
    #: The heading that its figures stand under, in the overview and among charts.
    subject: Subject = attrs.field(default="", validator=is_subject)
    #: Whether other PMUs count what it does, as a volume's disks do. `sum()` leaves it out.
    redundant: bool = False
    #: Its device's folder. With the label `serial`, it tells `--device` whose PMU it is.
    sysfs_path: Path | None = None
    #: How often it is opened.
    scope: Scope = attrs.field(default=Scope.DEVICE, converter=Scope)
    #: Whether a PMU of scope `TARGET` heeds `-G`. It then gets a batch for each cgroup, with the
    #: folder in `Target.cgroup`.
    counts_cgroups: bool = False
    #: The CPUs to open on, with `LISTED_CPUS`; the only ones it can count on, with `EACH`.
    cpus: tuple[int, ...] | None = None
    #: Whether counters that one name finds on several such PMUs add up to one row.
    merges: bool = False
    #: Whether a probe, `open` or `read` can wait on hardware. If so, they run off the main thread.
    may_block: bool = True
    #: The seconds that its calls may take, where that is more than `--read-timeout`.
    timeout: float | None = None
    #: The least seconds between its reads, unless `every=` is given. Marks and the end read it too.
    every: float | None = None
    #: Whether the command sends it its readings, and may mark phases. It is read last and on the
    #: main thread, and its readings are taken to be of the very moment of the tick.
    pushed: bool = False
    #: Called before each run of `stat` that counts its events. A `PmuctlError` stops `stat`.
    prepare: Callable[[Run], None] | None = None
    #: Set this if event names are learnt by asking the source; its hooks may then ask at any time.
    #: It returns whether there are new names. Those that match a glob or a pending event join the
    #: run. It is called on the main thread after each round of reads, before pushed PMUs are read.
    #: If the PMU has no counter yet, `stat` still opens and reads it, with no events.
    news: Callable[[], bool] | None = None
    #: The flags that are known. One that is left out is unknown.
    capabilities: Mapping[Capability, bool] = attrs.field(factory=lambda: _TOOL_PROVIDED)
    #: Finds an unknown flag out by trial, or returns None. Called only when the flag matters.
    probe_capability: Callable[[Capability], bool | None] | None = None
    #: Marks a stand-in for hardware that is not there, so that its events are known but missing.
    absent: Missing | None = None
    #: The plugin's own.
    state: Any = attrs.field(default=None, repr=False)
    #: Set by the core: the owning plugin's name.
    plugin: str = ""
    #: Set by the core: the start of the plugin's type range plus `index`.
    type: int = -1

    def capability(self, flag: Capability, *, probe: bool = False) -> bool | None:
        """Whether the PMU has `flag`; None if unknown. `probe` allows a trial to find out."""
        known = self.capabilities.get(flag)
        if known is None and probe and self.probe_capability is not None:
            return self.probe_capability(flag)
        return known
