"""The top-down shares of each kind of core, as metrics that need no table."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pmuctl import Metric, Missing
from pmuctl_kernel_pe._terms import number
from pmuctl_kernel_pe._topdown import amd, arm, intel
from pmuctl_kernel_pe._topdown.shares import SHARES, Formulas, lacking

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

#: The groups of `--td-level 1` and 2. The second has both levels.
_GROUPS = ("Topdown", "Topdown2")
#: Of the metrics and groups, in lower case.
NAMES = {f"topdown_{name}{end}" for name in SHARES for end in ("", "_group")}
NAMES.update(map(str.lower, _GROUPS))
#: The shares that are listed as missing where a core lacks them.
_USUAL = [name for name in SHARES if name not in ("resource_bound", "smt_contention")]
_TABLES = "a vendor's table may have -M TopdownL1"


def level_of(metric: Metric) -> int:
    return 1 if _GROUPS[0] in metric.groups else 2


def metrics(lister: Source) -> list[Metric]:
    """Each of several kinds of core lists its own. Otherwise the software PMU does."""
    first = lister.machine.cores[0]
    if first.is_hybrid and not lister.is_core:
        return []
    core = lister if lister.is_core else first
    found = core.absent or _formulas(core)
    expressions, why = ({}, found) if isinstance(found, Missing) else found
    return [
        Metric(
            f"topdown_{name}",
            expressions.get(name, "NaN"),
            unit="%",
            scale=100,
            groups=(_GROUPS[1], f"topdown_{whole}_group") if whole else _GROUPS,
            description=meaning.capitalize() if whole else f"Slots that {meaning}",
            subject="cpu",
            at_most=100,
            hides_events=True,
            missing=None if name in expressions else why,
        )
        for name, (whole, meaning) in SHARES.items()
        if name in expressions or (why and name in _USUAL)
    ]


def _formulas(core: Source) -> Formulas | Missing:
    host = core.machine.host
    identity = host.cpu_id((core.cpus or host.online_cpus())[0]) or ""
    x86 = re.match(r"(\w+)-([0-9]{1,4})-([0-9a-fA-F]{1,4})\b", identity)
    vendor, family, model = (x86[1], int(x86[2]), int(x86[3], 16)) if x86 else ("", 0, 0)

    def has(*names: str) -> bool:
        return all(name in core.event_files for name in names)

    if has(*intel.FIRST_LEVEL):
        known = model if (vendor, family) == ("GenuineIntel", 6) else None
        return (intel.large_core if has("slots") else intel.small_core)(core, known)
    if (stated := core.text("caps/slots")) is not None or core.name.startswith("armv"):
        if not (width := number(stated or "")):
            return lacking(f"{core.name} does not state its slots per cycle, which top-down needs")
        if not has(*arm.EVENTS):
            absent = ", ".join(name for name in arm.EVENTS if not has(name))
            return lacking(f"{core.name} lacks events that top-down needs: {absent}")
        return arm.core(core, width, number(identity) or 0)
    if vendor == "AuthenticAMD":
        return amd.zen(core, family, model) or lacking(
            f"top-down is known for Zen 4 to Zen 6, and this CPU is {identity}",
            "count stalled-cycles-frontend and stalled-cycles-backend",
        )
    if vendor == "GenuineIntel":
        return lacking(
            f"the kernel offers no top-down events for {core.name}: Intel's cores have them from "
            "Ice Lake on, and most virtual machines hide them",
            _TABLES,
        )
    return lacking(f"top-down is not known for this CPU ({identity or core.name})", _TABLES)
