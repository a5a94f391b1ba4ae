"""Generic events on several kinds of core, where the kernel has no extended hardware type.

Arm's driver gained it in Linux 6.6. Before that, a generic event on a CPU goes to that CPU's PMU,
but one on a task goes to whichever PMU comes first, and is not counted on the others' cores.
"""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from pmuctl import Missing
from pmuctl_kernel_pe import _attr, _generic
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._generic import CACHE, HARDWARE, PMU_TYPE_SHIFT
from pmuctl_kernel_pe._terms import sysfs_event

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

_WITHOUT_TYPE = (1 << PMU_TYPE_SHIFT) - 1
# The events of Arm's architecture that the generic ones mean. sysfs lists those that a core has.
_OWN_NAMES = {
    "cpu-cycles": "cpu_cycles cycles",
    "instructions": "inst_retired",
    "cache-references": "l1d_cache",
    "cache-misses": "l1d_cache_refill",
    "branch-instructions": "pc_write_retired br_retired",
    "branch-misses": "br_mis_pred",
    "bus-cycles": "bus_cycles",
    "stalled-cycles-frontend": "stall_frontend",
    "stalled-cycles-backend": "stall_backend",
    "L1-dcache-loads": "l1d_cache",
    "L1-dcache-load-misses": "l1d_cache_refill",
    "L1-icache-loads": "l1i_cache",
    "L1-icache-load-misses": "l1i_cache_refill",
    "LLC-loads": "ll_cache_rd",
    "LLC-load-misses": "ll_cache_miss_rd",
    "dTLB-loads": "l1d_tlb",
    "dTLB-load-misses": "l1d_tlb_refill",
    "iTLB-loads": "l1i_tlb",
    "iTLB-load-misses": "l1i_tlb_refill",
    "branch-loads": "br_pred",
    "branch-load-misses": "br_mis_pred",
}


class _Probe:
    def __init__(self, source: Source) -> None:
        self._source = source
        # Intel's hybrid PMUs came together with the extended type.
        self._lacks: bool | None = False if source.name.startswith("cpu_") else None

    def lacks(self) -> bool | None:
        """None if the trials proved nothing. They are then made again at the next call."""
        if self._lacks is None:
            refusal = self._source.machine.kernel.refusal
            cycles = Attr(HARDWARE, flags=_attr.DISABLED | _attr.USER_ONLY | _attr.EXCLUDE_GUEST)
            code = refusal(cycles._replace(config=self._source.extension))
            if code == errno.EOPNOTSUPP:  # 32-bit Arm cannot always exclude
                cycles = cycles._replace(flags=_attr.DISABLED)
                code = refusal(cycles._replace(config=self._source.extension))
            if code in (0, errno.ENOENT, errno.EINVAL):
                self._lacks = bool(code)
        return self._lacks


def lacks_extended_type(source: Source) -> bool | None:
    return source.machine.helper(_Probe, source).lacks() if source.is_hybrid else False


def _is_extended(attr: Attr) -> bool:
    return attr.type in (HARDWARE, CACHE) and attr.config > _WITHOUT_TYPE


def for_cpu(source: Source, attr: Attr) -> Attr:
    """An attr that counts on `source` alone, if it is opened on one of its CPUs."""
    if _is_extended(attr) and lacks_extended_type(source):
        return attr._replace(config=attr.config & _WITHOUT_TYPE)
    return attr


def placed(source: Source, attr: Attr, *, on_cpu: bool) -> Attr | Missing:
    """An attr that counts on `source` alone, on one of its CPUs or else on a task.

    It asks before opening, as Linux before 5.13 accepts a cache event and ignores its type.
    """
    if on_cpu:
        return for_cpu(source, attr)
    if not (_is_extended(attr) and lacks_extended_type(source)):
        return attr
    for name in _OWN_NAMES.get(
        _generic.name_of(attr.type, attr.config & _WITHOUT_TYPE), ""
    ).split():
        if name in source.event_files:
            own = sysfs_event(source, source.event_files[name])
            if own.missing is None:
                return attr._replace(type=source.type, config=attr_of(own).config)
    return Missing(
        f"this kernel cannot send a task's generic event to {source.name}, "
        "which lists none of its own for it",
        f"try -a, or see pmuctl list --unit {source.name}",
        unsupported=True,
    )
