"""Opens the events of one CPU or thread."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import attrs

from pmuctl import Missing, Narrowed, Opened, ResolvedEvent, Target
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import DUMMY, Attr, attr_of
from pmuctl_kernel_pe._generic import CLOCKS, SOFTWARE
from pmuctl_kernel_pe._groups import DOES_NOT_FIT, open_member
from pmuctl_kernel_pe._handle import Handle, offline, read_retrying, read_size
from pmuctl_kernel_pe._plan import SLOTS, Planned, plan, split
from pmuctl_kernel_pe._syscalls import Location

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine
    from pmuctl_kernel_pe._reasons import Reasons

_ATTEMPTS_ON_A_RUNNING_THREAD = 8
# Left free for imports, the output and other plugins.
_SPARE_DESCRIPTORS = 8

_GROUP_TOO_BIG = Missing(
    "its group has more events than the PMU can count at once, or events that exclude each other",
    "split the group, or add :W to let it fall apart",
    unsupported=True,
)
_KEPT_FORKING = Missing(
    "the thread kept starting new tasks while its group was being opened",
    "try again, or add :W to let the group fall apart",
)
_NO_LATENCY = Missing("retirement latency (:R) is not measured", "leave out :R", unsupported=True)
_NEEDS_CPUS = Missing("cpu= applies only when CPUs are measured", "add -a", unsupported=True)


class _Group:
    """An open kernel group. `positions` are its events' indices in the batch."""

    def __init__(self) -> None:
        self.descriptors: list[int] = []
        self.positions: list[int] = []
        #: For each position, the member that counts it.
        self.members: list[int] = []

    @property
    def leader(self) -> int:
        return self.descriptors[0] if self.descriptors else -1


def open_batch(
    machine: Machine, events: Sequence[ResolvedEvent], target: Target, cleanup: ExitStack
) -> Opened:
    # A CPU that is still on its way up accepts events, and then never counts them.
    if target.cpu in target.cpus and target.cpu not in machine.host.online_cpus():
        raise offline(target.cpu)
    opener = _Opener(machine, events, Location(target, cleanup))
    cleanup.callback(opener.close)
    for planned in plan(events, target.cpu is not None, opener.fits):
        opener.open_group(planned)
    groups = [group for group in opener.groups if group.positions]
    if target.cpu is not None:
        opener.detect_offlining(groups)
    review = None
    if any(event.pmu.state.is_core or event.max_rate for event in events):
        from pmuctl_kernel_pe._review import Review

        members = [[events[position] for position in group.positions] for group in groups]
        review = Review(machine, members, target)
    # Last, because members that join a running leader can stay at zero.
    if not opener.location.on_exec:
        for group in groups:
            machine.kernel.enable(group.leader)
    shapes = [(group.leader, len(group.descriptors), group.members) for group in groups]
    return Opened(
        Handle(machine.kernel, target.cpu, shapes, review),
        opener.outcomes,
        order=[position for group in groups for position in group.positions],
    )


class _Opener:
    def __init__(
        self, machine: Machine, events: Sequence[ResolvedEvent], location: Location
    ) -> None:
        self.machine = machine
        self.kernel = machine.kernel
        self.events = events
        self.location = location
        self.groups: list[_Group] = []
        self.outcomes: list[Missing | Narrowed | None] = [None] * len(events)
        self._reasons: Reasons | None = None
        self._first_spare = os.sysconf("SC_OPEN_MAX") - _SPARE_DESCRIPTORS

    @property
    def reasons(self) -> Reasons:
        if self._reasons is None:
            from pmuctl_kernel_pe._reasons import Reasons

            self._reasons = Reasons(self.machine, self.location)
        return self._reasons

    def close(self) -> None:
        while self.groups:
            self._discard_last()

    def _discard_last(self) -> None:
        for descriptor in reversed(self.groups.pop().descriptors):
            self.kernel.close(descriptor)

    def fits(self, planned: Planned) -> bool:
        from pmuctl_kernel_pe._fit import Trials

        return self.machine.helper(Trials, self.machine).fits(self.events, self.location, planned)

    def open_group(self, planned: Planned) -> None:
        positions = planned.positions
        events = [self.events[position] for position in positions]
        may_split = events[0].group is None or any(event.modifiers.weak for event in events)
        # A task that starts while its parent's group is half built inherits that half. Then
        # the group cannot be read for as long as the task lives, or refuses further members.
        running = self.location.inherit and not self.location.on_exec
        running &= len(planned.counters) + planned.needs_slots > 1
        for attempts_left in reversed(range(_ATTEMPTS_ON_A_RUNNING_THREAD if running else 1)):
            group = self._build(planned)
            fits = not any(self.outcomes[position] is _GROUP_TOO_BIG for position in positions)
            readable = not running or self._readable(group)
            if readable and (fits or not (may_split or attempts_left)):
                return
            self._discard_last()
        for part in split(self.events, planned) if may_split else ():
            self._build(part)
        for position in () if may_split else positions:
            self.outcomes[position] = _KEPT_FORKING

    def _readable(self, group: _Group) -> bool:
        members = len(group.descriptors)
        return members < 2 or (
            read_retrying(self.kernel, group.leader, read_size(members), timeout=0.01) is not None
        )

    def _build(self, planned: Planned) -> _Group:
        """Opens what it can as one group, which the first event that opens leads."""
        group = _Group()
        self.groups.append(group)
        first = self.events[min(planned.positions)]  # as written, whichever leads
        leading = attr_of(first, first.modifiers).flags & _attr.LEADER_ONLY
        members = [(self.events[counter[0]], counter) for counter in planned.counters]
        if planned.needs_slots:
            members.insert(0, (attrs.evolve(members[0][0], config=SLOTS), []))
        for event, positions in members:
            attr = attr_of(event, event.modifiers).having(_attr.INHERIT * self.location.inherit)
            if group.descriptors:
                attr = attr.having(0, without=_attr.LEADER_ONLY)
            else:
                attr = attr._replace(read_format=_attr.GROUP_WITH_TIMES).having(
                    leading | _attr.DISABLED | _attr.ENABLE_ON_EXEC * self.location.on_exec
                )
            outcome = self._join(group, event, attr)
            for position in positions:
                self.outcomes[position] = outcome
                if not isinstance(outcome, Missing):
                    group.positions.append(position)
                    group.members.append(len(group.descriptors) - 1)
        return group

    def _join(self, group: _Group, event: ResolvedEvent, attr: Attr) -> Missing | Narrowed | None:
        if "R" in event.modifiers:
            return _NO_LATENCY
        if event.cpus is not None and self.location.cpu < 0:
            return _NEEDS_CPUS
        if event.pmu.state.is_hybrid:
            from pmuctl_kernel_pe._big_little import placed

            # With cpu=, the CPU may be of another kind.
            on_cpu = self.location.cpu in (event.pmu.cpus or ())
            found = placed(event.pmu.state, attr, on_cpu=on_cpu)
            if isinstance(found, Missing):
                return found
            attr = found
        member = open_member(
            self.kernel,
            partial(self._open, group),
            event,
            attr,
            on_task=self.location.cpu < 0,
            most_precise=event.modifiers.precise_max,
        )
        if member.code:
            return self._failure(group, event, member.attr, member.code, bool(member.added))
        if member.filter_error:
            return self.reasons.bad_filter(event, member.filter_error)
        group.descriptors.append(member.descriptor)
        if not member.added:
            return None
        # The clocks heed exclusions only when they sample.
        is_clock = event.type == SOFTWARE and event.config in CLOCKS
        return self.reasons.narrowed(member.added, counts_all=is_clock)

    def _open(self, group: _Group, attr: Attr) -> int:
        where = self.location
        descriptor = self.kernel.open(attr, where.pid, where.cpu, group.leader, where.cgroup)
        if descriptor >= self._first_spare:
            self.kernel.close(descriptor)
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return descriptor

    def _failure(
        self, group: _Group, event: ResolvedEvent, attr: Attr, code: int, narrowed: bool
    ) -> Missing:
        location = self.location
        if code == errno.ENODEV and location.cpu >= 0:
            gone = attr.type == SOFTWARE or self.kernel.refusal(DUMMY, -1, location.cpu) == code
            # gVisor gives the same error for every event, wherever it is.
            if gone and self.kernel.refusal(DUMMY) != code:
                raise offline(location.cpu)
        if code in DOES_NOT_FIT and group.descriptors:
            alone = attr.having(_attr.DISABLED)
            if not self.kernel.refusal(alone, location.pid, location.cpu, location.cgroup):
                return _GROUP_TOO_BIG
        return self.reasons.refused(event, attr, code, narrowed)

    def detect_offlining(self, groups: list[_Group]) -> None:
        """Makes sure that some group has two members, adding a dummy if need be.

        A lone event on a CPU that went offline reads as if nothing had happened since. A group
        shrinks, which `Handle.read` sees. Uncore events just move to another CPU.
        """
        own = [g for g in groups if not self.events[g.positions[0]].pmu.state.is_uncore]
        if not own or any(len(group.descriptors) > 1 for group in own):
            return
        for group in own:
            with suppress(OSError):
                group.descriptors.append(self._open(group, DUMMY))
                return
