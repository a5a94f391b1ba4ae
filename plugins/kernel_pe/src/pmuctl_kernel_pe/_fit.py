"""Finds out by trial whether the hardware can count a group."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pmuctl import ResolvedEvent
from pmuctl_kernel_pe import _attr, _turns
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._generic import HARDWARE
from pmuctl_kernel_pe._groups import DOES_NOT_FIT, open_member
from pmuctl_kernel_pe._plan import SLOTS, Planned

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine, Source
    from pmuctl_kernel_pe._syscalls import Location

#: Some uncore drivers accept any group, and never run one that is too big. Most have four counters.
_MOST_UNCORE = 4


class Trials:
    """Remembers its answers, as each CPU and thread asks the same."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._has_watchdog = _turns.has_watchdog(machine.host)
        self._known: dict[object, bool] = {}

    def fits(self, events: Sequence[ResolvedEvent], location: Location, group: Planned) -> bool:
        members = [events[counter[0]] for counter in group.counters]
        source: Source = members[0].pmu.state
        if source.is_uncore and len(members) > _MOST_UNCORE:
            return False
        attrs = [attr_of(event, event.modifiers) for event in members]
        if group.needs_slots:
            attrs.insert(0, attrs[0]._replace(config=SLOTS))
        # The kernel checks a group against an empty PMU. What is pinned there must fit beside it.
        pinned = [attr_of(e) for e in events if e.modifiers.pinned and e.pmu.state is source]
        if self._has_watchdog and source.is_core:
            pinned.append(Attr(HARDWARE, source.extension))
        key = source, location.cpu < 0, *attrs, *pinned
        if key not in self._known:
            self._known[key] = self._opens(members[0], attrs + pinned, location)
        return self._known[key]

    def _opens(self, event: ResolvedEvent, attrs: list[Attr], where: Location) -> bool:
        """An event that does not open even alone takes no counter."""
        kernel, source, leader = self._machine.kernel, event.pmu.state, -1
        with ExitStack() as cleanup:

            def open_in(group: int, attr: Attr) -> int | None:
                """Its descriptor; None if it may not have fitted, and -1 for another refusal."""

                def open_attr(attr: Attr) -> int:
                    return kernel.open(attr, where.pid, where.cpu, group, where.cgroup)

                attr = attr.having(_attr.DISABLED * (group < 0), without=_attr.LEADER_ONLY)
                member = open_member(
                    kernel, open_attr, event, attr, on_task=where.cpu < 0, most_precise=False
                )
                if member.code:
                    return None if member.code in DOES_NOT_FIT else -1
                if not member.filter_error:
                    cleanup.callback(kernel.close, member.descriptor)
                return member.descriptor

            for attr in attrs:
                if source.is_hybrid:
                    from pmuctl_kernel_pe._big_little import placed

                    own = placed(source, attr, on_cpu=where.cpu in (source.cpus or ()))
                    attr = own if isinstance(own, Attr) else attr
                descriptor = open_in(leader, attr)
                if leader < 0:
                    leader = -1 if descriptor is None else descriptor
                elif descriptor is None and open_in(-1, attr) not in (None, -1):
                    return False
        return True
