"""Tells a true 0 from a counter that opens and never moves, as in some virtual machines."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from pmuctl import Missing, ResolvedEvent
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr
from pmuctl_kernel_pe._generic import HARDWARE
from pmuctl_kernel_pe._syscalls import PASSING

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine

_ALWAYS_MOVE = ("cycles", "cpu-cycles", "instructions", "branch-instructions", "ref-cycles")
_ALWAYS_DRAW_POWER = ("energy-pkg", "energy-ram")
#: A hundred of RAPL's updates.
_ENERGY_PATIENCE_NS = 100_000_000
_READING = struct.Struct("4Q")  # members, time enabled, time running, the count

_COUNTS_NOTHING = Missing(
    "the PMU accepts it but counts nothing, as in a virtual machine that only imitates one",
    "turn on the VM's virtual PMU, or use a bare-metal machine",
    unsupported=True,
)
_NO_ENERGY = Missing("its register does not move, as in a virtual machine that only imitates it")


def is_watched(event: ResolvedEvent) -> bool:
    source = event.pmu.state
    if source.is_core:
        return not source.is_hybrid  # a trial might run on another kind of core
    return event.name in _ALWAYS_DRAW_POWER and event.max_rate is not None


def always_moves(event: ResolvedEvent) -> bool:
    """Whether any running code makes it count. Terms, such as a mask, may change that."""
    return event.name.lower() in _ALWAYS_MOVE and not event.origin[1]


class Silence:
    def __init__(self, machine: Machine) -> None:
        self._kernel = machine.kernel
        self._moves: dict[Attr, bool] = {}

    def judge(self, event: ResolvedEvent, running_ns: int) -> Missing | bool:
        """For a count of 0: `Missing` if the counter is dead, True if real, False if unknown."""
        if not event.pmu.state.is_core:
            return _NO_ENERGY if running_ns > _ENERGY_PATIENCE_NS else False
        witness = Attr(event.type, event.config) if always_moves(event) else Attr(HARDWARE)
        if witness not in self._moves:
            moves = self._try(witness)
            if moves is None:
                return False
            self._moves[witness] = moves
        return self._moves[witness] or _COUNTS_NOTHING

    def _try(self, witness: Attr) -> bool | None:
        """Counts this thread for a moment. None if a later trial may tell more."""
        kernel = self._kernel
        attr = witness._replace(read_format=_attr.GROUP_WITH_TIMES)
        try:
            descriptor = kernel.open(attr.having(_attr.USER_ONLY | _attr.PINNED), 0, -1)
        except OSError as error:
            return None if error.errno in PASSING else True
        try:
            kernel.read(descriptor, _READING.size)
            sum(range(1000))
            data = kernel.read(descriptor, _READING.size)
        finally:
            kernel.close(descriptor)
        _, _, running, count = _READING.unpack(data) if data else (0, 0, 0, 0)
        return count > 0 if running else None
