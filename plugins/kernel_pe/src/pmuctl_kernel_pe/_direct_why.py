"""Messages that say why a direct read took its path, or gave no count."""

from __future__ import annotations

import enum
import os
from typing import TYPE_CHECKING

from pmuctl import NotCountedError, read_text
from pmuctl_kernel_pe._handle import PINNED_STOPPED

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source


class Route(enum.IntEnum):
    """`enum route` of _page.h."""

    REGISTER = 0
    UNMAPPED = 1
    OTHER_THREAD = 2
    FORKED = 3
    DENIED = 4
    NO_INDEX = 5
    ODD_COUNTER = 6
    NO_CLOCK = 7
    CHANGED = 8


class Failure(enum.IntEnum):
    """`enum failure` of _direct_native.c."""

    CLOSED = -1
    STOPPED = -2
    NEVER_RAN = -3


NOT_BUILT = (
    "the C extension of pmuctl-kernel_pe was not built; "
    "install a C compiler and Python's headers, then reinstall it"
)
NO_REGISTERS = "counters are read from user space on x86-64 and arm64 only"
NOT_RESTARTABLE = (
    "this CPU has several kinds of core, where reading a register is safe only in a restartable "
    "sequence; use glibc 2.35 or later, with its rseq left on"
)
DISAGREED = "the register disagreed with read(2) when the event was opened"
NOT_ON_REQUEST = (
    "the kernel will not open this event for user-space reads; "
    "if it has the long term, leave that out"
)

_ROUTES = {
    Route.REGISTER: "the event is on a hardware counter that this thread may read",
    Route.OTHER_THREAD: "only the measured thread can read the register, and another one asked",
    Route.FORKED: "this is a forked child, and the count is that of its parent's thread",
    Route.DENIED: "the kernel does not let user space read this event's counter",
    Route.NO_INDEX: "the event was not on a hardware counter just then",
    Route.ODD_COUNTER: "the event's register does not hold a plain count",
    Route.NO_CLOCK: "the times enabled and running were needed, and here only the kernel has them",
    Route.CHANGED: "the kernel kept changing the event's page while it was read",
}

_FAILURES: dict[int, tuple[str, str | None]] = {
    Failure.CLOSED: ("the counter is closed", None),
    Failure.STOPPED: (PINNED_STOPPED.reason, PINNED_STOPPED.remedy),
    Failure.NEVER_RAN: (
        "the event has not been on a hardware counter yet",
        "count fewer events at once, or run on a CPU that has it",
    ),
}


def failure(code: int, source: Source | None = None) -> NotCountedError:
    """The error for a `Failure` or an errno. `source` is the event's PMU, if it has only one."""
    if code == Failure.NEVER_RAN and source is not None and source.is_hybrid:
        from pmuctl_kernel_pe._turns import elsewhere

        return NotCountedError(elsewhere(source, surely=False).reason, "run it on one of them")
    if code in _FAILURES:
        return NotCountedError(*_FAILURES[code])
    return NotCountedError(f"the event cannot be read: {os.strerror(code)}")


def explain(route: Route, source: Source) -> str:
    refused = route in (Route.DENIED, Route.NO_INDEX) and _switched_off(source, route)
    return refused or _ROUTES[route]


def _switched_off(source: Source, route: Route) -> str | None:
    off = "user-space access to the counters is off"
    if "rdpmc" in source.formats:
        switch = read_text(source.machine.host.proc / "sys/kernel/perf_user_access")
        remedy = "switch it on: sudo sysctl kernel.perf_user_access=1"
        return f"{off}; {remedy}" if switch == "0" else None
    if route is not Route.DENIED or source.folder is None:
        return None
    file = source.folder / "rdpmc"
    # Only root can read it. What it held when the event was opened is what counts.
    if not file.exists() or source.text("rdpmc") not in (None, "0"):
        return None
    return f"{off}; open the counter again after: echo 1 | sudo tee {file}"
