"""Opens the group on one thread and CPU. The first opening finds out what the kernel accepts."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from contextlib import ExitStack

from pmuctl import Missing, Narrowed, ResolvedEvent, Target
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._reasons import Reasons
from pmuctl_kernel_pe._sample.parse import READ_FORMAT, SAMPLE_TYPE
from pmuctl_kernel_pe._sample.request import Request, cannot_lead
from pmuctl_kernel_pe._sample.ring import for_ring
from pmuctl_kernel_pe._syscalls import Location

_FREQ = 1 << 10
_FORBIDDEN = (errno.EACCES, errno.EPERM)
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
# How drivers say that a member does not fit in its group.
_CROWDED = (errno.EINVAL, errno.E2BIG, errno.ENOSPC)

_MISFIT = Missing(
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
        self._on_trial: list[int] = []
        try:
            for event in events:
                outcome = event.missing or self._admit(event)
                if isinstance(outcome, Missing) and not self.members:
                    raise cannot_lead(event, outcome)
                if outcome is not None:
                    self.outcomes[event.label] = outcome
        finally:
            while self._on_trial:
                self._kernel.close(self._on_trial.pop())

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
        attr = attr._replace(
            sample_period=period or frequency, sample_type=SAMPLE_TYPE, read_format=READ_FORMAT
        )
        return attr.having(self._flags | _attr.DISABLED | (_FREQ if frequency else 0))

    def _admit(self, event: ResolvedEvent) -> Missing | Narrowed | None:
        attr, added = self._attr_of(event), ""
        code = self._try(event, attr)
        if code in _FORBIDDEN and not attr.flags & _attr.LEVELS and self._site[0] != ANY_THREAD:
            added, attr = "u", attr.having(_attr.USER_ONLY)
            code = self._try(event, attr)
        # Apple's cores refuse an event that does not leave guests out.
        may_leave_guests = code == errno.EOPNOTSUPP and not set("GH") & set(event.modifiers)
        if may_leave_guests and not self._try(event, attr.having(_attr.EXCLUDE_GUEST)):
            added, code = f"{added}H", 0
        if code:
            return self._explain(event, attr, code, narrowed=bool(added))
        if event.filter is not None:
            try:
                self._kernel.set_filter(self._on_trial[-1], event.filter)
            except OSError as error:
                self.members.pop()
                self._kernel.close(self._on_trial.pop())
                return self._reasons.bad_filter(event, error)
        return self._reasons.narrowed(added) if added else None

    def _try(self, event: ResolvedEvent, attr: Attr) -> int:
        """Adds the event to the group. Returns the errno, or 0."""
        attempts = [attr]
        if event.modifiers.precise_max and not self.members:
            levels = (level << _attr.PRECISE_SHIFT for level in (3, 2, 1, 0))
            attempts = [attr.having(level, without=_attr.PRECISE) for level in levels]
        leader = self._on_trial[0] if self._on_trial else -1
        for each in attempts:
            try:
                self._on_trial.append(self._kernel.open(each, *self._site, leader))
            except OSError as error:
                code = error.errno or errno.EIO
                if code == errno.ESRCH or code in _EXHAUSTED:
                    raise
            else:
                self.members.append((event, each))
                return 0
        return code

    def _explain(self, event: ResolvedEvent, attr: Attr, code: int, narrowed: bool) -> Missing:
        counting = attr._replace(sample_period=0, sample_type=0).having(_attr.DISABLED, _FREQ)
        if code not in _FORBIDDEN and not self._kernel.refusal(counting, *self._site):
            if not self.members and not attr.flags & _attr.PRECISE:
                return _NO_SAMPLES
            if self.members and code in _CROWDED:
                return _MISFIT
        return self._reasons.refused(event, attr, code, narrowed)
