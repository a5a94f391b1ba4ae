"""How an event joins a kernel group."""

from __future__ import annotations

import errno
from collections.abc import Callable, Container

from pmuctl import ResolvedEvent
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr
from pmuctl_kernel_pe._syscalls import FORBIDDEN, Kernel

#: How drivers say that a member does not fit in its group.
DOES_NOT_FIT = (errno.EINVAL, errno.E2BIG, errno.ENOSPC)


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
