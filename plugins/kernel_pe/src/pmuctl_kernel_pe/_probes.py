"""Finds out by trial opens what a PMU can do. The kernel does not publish it.

Each trial changes one thing in an attr that opens. Trial events are never enabled.
"""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import attrs

from pmuctl import Capability, Event, EventError, Missing
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._big_little import lacks_extended_type, placed
from pmuctl_kernel_pe._generic import BREAKPOINT, HARDWARE, PMU_TYPE_SHIFT, RAW, TRACEPOINT
from pmuctl_kernel_pe._syscalls import IS_X86, PASSING
from pmuctl_kernel_pe._terms import sysfs_event

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

_PERIOD = 1_000_000
_SAMPLE_REGS_INTR = 1 << 18
_XMM0 = 3 << 32
_AUX_START_PAUSED = 1

_NO_COUNTER = Missing("this CPU has no counter for it", unsupported=True)


class Probes:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._kernel = source.machine.kernel
        self._where = (-1, source.cpus[0]) if source.is_uncore and source.cpus else (0, -1)
        self._known: dict[Capability, bool | None] = {}
        self._working: Attr | None = None
        self._has_searched = False
        #: Whether a trial failed with a transient error, so that it proved nothing.
        self._was_hindered = False

    def _refusal(self, attr: Attr, expected: int = 0) -> int:
        code = self._kernel.refusal(attr.having(_attr.DISABLED), *self._where)
        self._was_hindered |= code in PASSING and code != expected
        return code

    def checked(self, event: Event) -> Event:
        """A generic event, marked if this CPU lacks it."""
        if self._source.absent:
            return event
        attr = placed(self._source, attr_of(event), on_cpu=False)
        if isinstance(attr, Missing):
            return attrs.evolve(event, missing=attr)
        code = self._refusal(attr.having(_attr.USER_ONLY))
        if code == errno.EINVAL:
            code = self._refusal(attr)
        lacking = code in (errno.ENOENT, errno.EINVAL, errno.EOPNOTSUPP)
        return attrs.evolve(event, missing=_NO_COUNTER) if lacking else event

    def _candidates(self) -> Iterator[Attr]:
        source = self._source
        if source.is_core:
            yield Attr(HARDWARE, source.extension)
        elif source.type == BREAKPOINT:
            yield Attr(BREAKPOINT, bp_type=2, config1=0x1000, config2=4)
        elif source.type == TRACEPOINT:
            with suppress(EventError):
                yield from map(attr_of, source.machine.tracefs.find("sched", "sched_process_exec"))
            return
        for file in islice(source.event_files.values(), 4):
            yield attr_of(sysfs_event(source, file))
        yield Attr(source.type)

    def _find_working(self) -> Attr | None:
        for attr in self._candidates():
            for each in (attr, attr.having(_attr.USER_ONLY)):
                if not self._refusal(each):
                    return each.having(_attr.DISABLED)
        return None

    def capability(self, flag: Capability) -> bool | None:
        if flag in self._known or flag not in _TRIALS:
            return self._known.get(flag)
        self._was_hindered = False
        if not self._has_searched:
            self._working = self._find_working()
            self._has_searched = not self._was_hindered
        answer = _TRIALS[flag](self, self._working) if self._working else None
        if self._was_hindered:
            return None
        self._known[flag] = answer
        return answer

    def _offers(self, attr: Attr, if_not: int = errno.EOPNOTSUPP) -> bool | None:
        """Any other error is the driver's own, given before the kernel looks at the flag."""
        return {0: True, if_not: False}.get(self._refusal(attr, if_not))

    def _no_interrupt(self, attr: Attr) -> bool | None:
        samples = self._offers(attr._replace(sample_period=_PERIOD))
        return None if samples is None else not samples

    def _no_exclude(self, attr: Attr) -> bool | None:
        flags = (_attr.EXCLUDE_KERNEL, _attr.EXCLUDE_USER, _attr.EXCLUDE_GUEST)
        codes = set()
        for flag in flags:
            codes.add(self._refusal(attr.having(flag)))
            if 0 in codes:
                return False
        return True if codes == {errno.EINVAL} else None

    def _extended_regs(self, attr: Attr) -> bool | None:
        if not IS_X86:
            return None
        attr = attr._replace(sample_type=_SAMPLE_REGS_INTR, sample_regs_intr=_XMM0)
        precise = attr._replace(sample_period=_PERIOD).having(1 << _attr.PRECISE_SHIFT)
        if self._source.is_core and not self._refusal(precise):
            return True
        return self._offers(attr)

    def _exclusive(self, attr: Attr) -> bool | None:
        try:
            first = self._kernel.open(attr, *self._where)
        except OSError:
            self._was_hindered = True  # it opened before
            return None
        try:
            shares = self._offers(attr, errno.EBUSY)
        finally:
            self._kernel.close(first)
        return None if shares is None else not shares

    def _aux_output(self, attr: Attr) -> bool | None:
        return self._offers(attr.having(_attr.AUX_OUTPUT))

    def _aux_pause(self, attr: Attr) -> bool | None:
        return self._offers(attr._replace(aux_action=_AUX_START_PAUSED))

    def _extended_hw_type(self, attr: Attr) -> bool | None:
        source = self._source
        if source.type == RAW and not source.is_hybrid:
            return None  # the kernel lets this type through, with or without the flag
        extended = Attr(HARDWARE, source.type << PMU_TYPE_SHIFT, flags=attr.flags)
        # Before Linux 5.13, the type makes the config an invalid one.
        if source.is_core and lacks_extended_type(source):
            return False
        return self._offers(extended, errno.ENOENT)


_TRIALS = {
    Capability.NO_INTERRUPT: Probes._no_interrupt,
    Capability.NO_EXCLUDE: Probes._no_exclude,
    Capability.EXTENDED_REGS: Probes._extended_regs,
    Capability.EXCLUSIVE: Probes._exclusive,
    Capability.AUX_OUTPUT: Probes._aux_output,
    Capability.AUX_PAUSE: Probes._aux_pause,
    Capability.EXTENDED_HW_TYPE: Probes._extended_hw_type,
}
