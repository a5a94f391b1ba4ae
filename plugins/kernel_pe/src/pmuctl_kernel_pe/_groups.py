"""Which events are opened as one kernel group, and how an event joins one."""

from __future__ import annotations

import errno
from collections.abc import Callable, Container, Sequence

from pmuctl import ResolvedEvent
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr
from pmuctl_kernel_pe._generic import SOFTWARE, TRACEPOINT
from pmuctl_kernel_pe._syscalls import FORBIDDEN, Kernel

# The kernel allows 2,045 members, but walks the whole group for each one that joins or leaves.
MOST_SHARED = 256
#: How drivers say that a member does not fit in its group.
DOES_NOT_FIT = (errno.EINVAL, errno.E2BIG, errno.ENOSPC)


def plan(events: Sequence[ResolvedEvent], on_cpu: bool) -> list[list[int]]:
    """The positions of each group's members, leader first."""
    groups: dict[object, list[int]] = {}
    shared = 0
    for position, event in enumerate(events):
        key: object
        if event.group is not None:
            key = (event.group, _part(event, on_cpu))
        elif _needs_no_counter(event):
            key = f"shared {shared // MOST_SHARED}"
            shared += 1
        else:
            key = position
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def _needs_no_counter(event: ResolvedEvent) -> bool:
    """Such events always run, so sharing a group saves reads and changes no count."""
    modifiers = event.modifiers
    return event.type in (SOFTWARE, TRACEPOINT) and not (modifiers.pinned or modifiers.exclusive)


def _part(event: ResolvedEvent, on_cpu: bool) -> str | None:
    """A kernel group holds one hardware PMU, so a user's group may need several.

    A thread's software events stay out of a hybrid core's part: there they would count only while
    the thread ran on that kind of core.
    """
    source = event.pmu.state
    return event.pmu.name if source.is_uncore or (source.is_hybrid and not on_cpu) else None


class Member:
    """How opening an event went. It is open unless it has a `code` or a `filter_error`."""

    def __init__(self, attr: Attr, descriptor: int = -1, code: int = 0) -> None:
        self.attr = attr
        self.descriptor = descriptor
        #: The errno with which the kernel refused `attr`.
        self.code = code
        #: The modifiers that were added after a refusal.
        self.added = ""
        self.filter_error: OSError | None = None


def open_member(
    kernel: Kernel,
    open_attr: Callable[[Attr], int],
    event: ResolvedEvent,
    attr: Attr,
    *,
    on_task: bool,
    most_precise: bool,
    fatal: Container[int] = (),
) -> Member:
    """Opens an event through `open_attr`, narrowing it if need be, and sets its filter.

    With `most_precise`, it takes the highest precision that opens. ESRCH and the errors in `fatal`
    are raised.
    """

    def attempt(attr: Attr) -> Member:
        variants = [attr]
        if most_precise:
            levels = (level << _attr.PRECISE_SHIFT for level in (3, 2, 1, 0))
            variants = [attr.having(level, without=_attr.PRECISE) for level in levels]
        for variant in variants:
            try:
                return Member(variant, open_attr(variant))
            except OSError as error:
                code = error.errno or errno.EIO
                if code == errno.ESRCH or code in fatal:
                    raise
        return Member(attr, code=code)

    member, added = attempt(attr), ""
    if member.code in FORBIDDEN and not attr.flags & _attr.LEVELS and on_task:
        member, added = attempt(attr.having(_attr.USER_ONLY)), "u"
    # Apple's cores refuse an event that does not leave guests out.
    if member.code == errno.EOPNOTSUPP and not set("GH") & set(event.modifiers):
        host_only = attempt(member.attr.having(_attr.EXCLUDE_GUEST))
        if not host_only.code:
            member, added = host_only, f"{added}H"
    member.added = added
    if not member.code and event.filter is not None:
        try:
            kernel.set_filter(member.descriptor, event.filter)
        except OSError as error:
            kernel.close(member.descriptor)
            member.filter_error = error
    return member
