"""Opens the group on one thread and CPU. The first opening finds out what the kernel accepts."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from contextlib import ExitStack

from pmuctl import Missing, Narrowed, ResolvedEvent, Target
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._groups import DOES_NOT_FIT, open_member
from pmuctl_kernel_pe._reasons import Reasons
from pmuctl_kernel_pe._sample.parse import CALLCHAIN, READ_FORMAT, SAMPLE_TYPE
from pmuctl_kernel_pe._sample.request import Request, cannot_lead
from pmuctl_kernel_pe._sample.ring import for_ring
from pmuctl_kernel_pe._syscalls import FORBIDDEN, Location

_FREQ, _EXCLUDE_CALLCHAIN_KERNEL = 1 << 10, 1 << 21
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

_GROUP_TOO_BIG = Missing(
    "the group has more events than the PMU can count at once, or events that exclude each other",
    "sample fewer events",
    unsupported=True,
)
_NO_SAMPLES = Missing(
    "its PMU can count it but refuses to sample it, at least at this rate",
    "put another event, such as cpu-clock, first",
    unsupported=True,
)

#: The thread id that stands for every thread on a CPU.
ANY_THREAD = -1


def reasons_at(request: Request, thread: int, cpu: int) -> Reasons:
    target = Target(cpu=cpu) if thread == ANY_THREAD else Target(thread=thread)
    return Reasons(request.machine, Location(target, ExitStack()))


def _with_own_frames(attr: Attr) -> Attr:
    """Excludes kernel frames: newer kernels need privilege for them, even with exclude_kernel."""
    is_user_chain = attr.sample_type & CALLCHAIN and attr.flags & _attr.EXCLUDE_KERNEL
    return attr.having(_EXCLUDE_CALLCHAIN_KERNEL) if is_user_chain else attr


class Group:
    """The members on one kind of CPU. Raises `NotCountedError` if the leader does not open.

    It is tried out on `thread` and `cpu`; `ProcessLookupError` says that the thread has ended.
    `flags` say whether it is inherited, and whether it starts at exec.
    """

    def __init__(
        self, request: Request, events: Sequence[ResolvedEvent], flags: int, thread: int, cpu: int
    ) -> None:
        self._request = request
        self._kernel = request.machine.kernel
        self._flags = flags
        self._reasons = reasons_at(request, thread, cpu)
        #: Those that open, in the order of a sample's values.
        self.members: list[tuple[ResolvedEvent, Attr]] = []
        #: By row name, what did not open as it was asked for.
        self.outcomes: dict[str, Missing | Narrowed] = {}
        self._site = thread, cpu
        self._trial_descriptors: list[int] = []
        try:
            for event in events:
                outcome = event.missing or self._try_member(event)
                if isinstance(outcome, Missing) and not self.members:
                    raise cannot_lead(event, outcome)
                if outcome is not None:
                    self.outcomes[event.label] = outcome
        finally:
            while self._trial_descriptors:
                self._kernel.close(self._trial_descriptors.pop())

    def open(self, thread: int, cpu: int, cleanup: ExitStack) -> int:
        """Returns the leader, which is disabled. Raises OSError."""
        leader = -1
        for event, attr in self.members:
            descriptor = self._kernel.open(attr, thread, cpu, leader)
            cleanup.callback(self._kernel.close, descriptor)
            if event.filter is not None:
                self._kernel.set_filter(descriptor, event.filter)
            leader = descriptor if leader < 0 else leader
        return leader

    def _attr_of(self, event: ResolvedEvent) -> Attr:
        attr = for_ring(attr_of(event, event.modifiers))
        if self.members:
            # x86 refuses precision in an event that does not sample.
            return attr.having(self._flags & _attr.INHERIT, _attr.LEADER_ONLY | _attr.PRECISE)
        period, frequency = self._request.period, self._request.frequency
        fields = SAMPLE_TYPE | CALLCHAIN * self._request.call_chains
        attr = attr._replace(
            sample_period=period or frequency, sample_type=fields, read_format=READ_FORMAT
        )
        return attr.having(self._flags | _attr.DISABLED | (_FREQ if frequency else 0))

    def _try_member(self, event: ResolvedEvent) -> Missing | Narrowed | None:
        thread, cpu = self._site
        attr = self._attr_of(event)
        if event.pmu.state.is_hybrid:
            from pmuctl_kernel_pe._big_little import for_cpu

            attr = for_cpu(event.pmu.state, attr)
        leader = self._trial_descriptors[0] if self._trial_descriptors else -1
        member = open_member(
            self._kernel,
            lambda attr: self._kernel.open(_with_own_frames(attr), thread, cpu, leader),
            event,
            attr,
            on_task=thread != ANY_THREAD,
            most_precise=event.modifiers.precise_max and not self.members,
            fatal=_EXHAUSTED,
        )
        if member.code:
            return self._explain(event, member.attr, member.code, narrowed=bool(member.added))
        if member.filter_error:
            return self._reasons.bad_filter(event, member.filter_error)
        self._trial_descriptors.append(member.descriptor)
        self.members.append((event, _with_own_frames(member.attr)))
        return self._reasons.narrowed(member.added) if member.added else None

    def _explain(self, event: ResolvedEvent, attr: Attr, code: int, narrowed: bool) -> Missing:
        counting = attr._replace(sample_period=0, sample_type=0).having(_attr.DISABLED, _FREQ)
        if code not in FORBIDDEN and not self._kernel.refusal(counting, *self._site):
            if not self.members and not attr.flags & _attr.PRECISE:
                return _NO_SAMPLES
            if self.members and code in DOES_NOT_FIT:
                return _GROUP_TOO_BIG
        return self._reasons.refused(event, attr, code, narrowed)
