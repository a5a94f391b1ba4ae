"""Turns the errors of perf_event_open into error messages with remedies."""

from __future__ import annotations

import errno
import os
from functools import cached_property
from typing import TYPE_CHECKING

from pmuctl import Capability, Missing, Narrowed, ResolvedEvent, read_text, run_as_root
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import DUMMY, Attr
from pmuctl_kernel_pe._generic import BREAKPOINT, CACHE, HARDWARE, TRACEPOINT
from pmuctl_kernel_pe._syscalls import FORBIDDEN, Location

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine

_PARANOID = "kernel.perf_event_paranoid"
_INVALID = (errno.EINVAL, errno.EOPNOTSUPP)

_EXCLUDES = {
    "u, k and h": _attr.LEVELS,
    "I": _attr.EXCLUDE_IDLE,
    "G and H": _attr.EXCLUDE_HOST | _attr.EXCLUDE_GUEST,
}


def _unsupported(reason: str, remedy: str | None = None) -> Missing:
    return Missing(reason, remedy, unsupported=True)


def _lower_paranoid(level: int) -> str:
    return f"set the sysctl {_PARANOID}={level}, or {run_as_root()}"


class Reasons:
    """One errno has many causes. Trial opens that differ in one respect tell them apart."""

    def __init__(self, machine: Machine, location: Location) -> None:
        self._machine = machine
        self._location = location

    @cached_property
    def _paranoid(self) -> int | None:
        text = read_text(self._machine.host.proc / "sys/kernel/perf_event_paranoid") or ""
        return int(text) if text.removeprefix("-").isdecimal() else None

    def _forbids(self, what: str) -> str:
        if self._paranoid is None:
            return f"{_PARANOID} forbids {what}"
        return f"{_PARANOID} is {self._paranoid}, which forbids {what}"

    def _refusal_here(self, attr: Attr) -> int:
        location = self._location
        attr = attr.having(_attr.DISABLED)
        return self._machine.kernel.refusal(attr, location.pid, location.cpu, location.cgroup)

    def narrowed(self, modifiers: str, *, counts_all: bool = False) -> Narrowed:
        if "u" not in modifiers:
            return Narrowed(modifiers, "this PMU cannot count inside virtual machines")
        reason = self._forbids("counting in the kernel")
        return Narrowed(modifiers, reason, _lower_paranoid(1), counts_all=counts_all)

    def bad_filter(self, event: ResolvedEvent, error: OSError) -> Missing:
        if event.type != TRACEPOINT and event.pmu.state.text("nr_addr_filters") is None:
            return _unsupported(
                f"the {event.pmu.name} PMU takes no filter", "put --filter after a tracepoint"
            )
        return _unsupported(
            f"the kernel rejects the filter '{event.filter}' ({error.strerror})",
            "compare it with the fields in the tracepoint's format file in tracefs",
        )

    def refused(self, event: ResolvedEvent, attr: Attr, code: int, narrowed: bool) -> Missing:
        """Why `attr` did not open. `narrowed` says that :u was added after a refusal."""
        if code in FORBIDDEN:
            return self._forbidden(attr)
        if limit := self._limit(attr, code):
            return limit
        if code in _INVALID and (why := self._invalid(event, attr, narrowed)):
            return why
        pmu = event.pmu.name
        if code == errno.ENODEV and self._machine.kernel.refusal(DUMMY) == code:
            return _unsupported(
                "this kernel has no perf events, as in a gVisor sandbox",
                "run outside the sandbox",
            )
        if code == errno.ENOSYS:
            return _unsupported(
                "perf_event_open is not available",
                "use a kernel with CONFIG_PERF_EVENTS, outside any sandbox that hides the call",
            )
        if code == errno.E2BIG:
            return _unsupported("this kernel is too old for config3 or config4")
        if self._location.cgroup and self._refusal_here(DUMMY):
            return _unsupported(
                "the kernel cannot count in this cgroup",
                "use one of cgroup v2 or of the perf_event controller; it needs CONFIG_CGROUP_PERF",
            )
        if attr.type in (HARDWARE, CACHE):
            return _unsupported("this CPU has no counter for it")
        if attr.type not in self._machine.by_type:
            return _unsupported(f"the kernel has no PMU of type {attr.type}")
        source = event.pmu.state
        if not source.event_files and source.folder and (source.folder / "events").is_dir():
            return _unsupported(f"the {pmu} PMU has no events on this machine")
        if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
            return _unsupported(f"the {pmu} PMU has no such event", f"see pmuctl list --unit {pmu}")
        return _unsupported(
            f"the {pmu} PMU rejects this encoding ({os.strerror(code)})",
            "check its terms with pmuctl explain",
        )

    def _forbidden(self, attr: Attr) -> Missing:
        kernel, location = self._machine.kernel, self._location
        if kernel.refusal(DUMMY) in FORBIDDEN:
            if self._paranoid is not None and self._paranoid > 2:
                return Missing(self._forbids("all counting"), _lower_paranoid(2))
            return Missing(
                "a seccomp filter or a security module forbids perf_event_open",
                "in a container, add CAP_PERFMON (docker run --cap-add PERFMON)",
            )
        if self._refusal_here(DUMMY) in FORBIDDEN:
            if location.cpu >= 0:
                return Missing(self._forbids("counting on whole CPUs"), _lower_paranoid(0))
            return Missing(
                "no permission to observe a task that is another user's, or privileged",
                f"get CAP_PERFMON, or {run_as_root()}",
            )
        in_kernel = DUMMY.having(0, without=_attr.USER_ONLY)
        if not attr.flags & _attr.EXCLUDE_KERNEL and kernel.refusal(in_kernel) in FORBIDDEN:
            return Missing(self._forbids("counting in the kernel"), _lower_paranoid(1))
        if os.geteuid() == 0:
            return Missing("the kernel forbids this event even to this root user")
        return Missing("the kernel keeps this event for privileged users", run_as_root())

    def _limit(self, attr: Attr, code: int) -> Missing | None:
        if code == errno.EMFILE:
            import resource

            most = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            return Missing(
                f"the limit of {most} open files is reached: an event needs one per CPU or thread",
                "raise it with ulimit -n, or count fewer events",
            )
        if code == errno.ENFILE:
            return Missing("the system has run out of open files", "raise the sysctl fs.file-max")
        if code == errno.ENOMEM:
            return Missing("the kernel has no memory for another event", "count fewer events")
        if code == errno.ENOSPC and attr.type == BREAKPOINT:
            return Missing(
                "all the CPU's breakpoint registers are in use (x86 has four)",
                "watch fewer addresses at a time",
            )
        if code in (errno.EBUSY, errno.ENOSPC):
            return Missing("other events hold this PMU", "end the other profiler, or count fewer")
        return None

    def _invalid(self, event: ResolvedEvent, attr: Attr, narrowed: bool) -> Missing | None:
        pmu = event.pmu.name
        if attr.flags & _attr.PRECISE and not self._refusal_here(attr.having(0, _attr.PRECISE)):
            return _unsupported(f"the {pmu} PMU lacks this precision", "use fewer p, or :P")
        if attr.flags & _attr.EXCLUDES and (why := self._cannot_exclude(event, attr, narrowed)):
            return why
        if attr.type == BREAKPOINT:
            return _unsupported(
                "the CPU cannot watch this address, length and access",
                "use 1, 2, 4 or 8 bytes, aligned to that length; on x86 use w, rw, or x alone",
            )
        if self._location.cpu < 0 and not self._machine.kernel.refusal(
            attr, -1, self._any_cpu(event)
        ):
            return _unsupported(f"the {pmu} PMU counts for whole CPUs, not for tasks", "add -a")
        if event.name.startswith("topdown-") and "slots" in event.pmu.state.event_files:
            return _unsupported("top-down events can only be counted, and take no further terms")
        return None

    def _any_cpu(self, event: ResolvedEvent) -> int:
        return (event.pmu.cpus or self._machine.host.online_cpus())[0]

    def _cannot_exclude(self, event: ResolvedEvent, attr: Attr, narrowed: bool) -> Missing | None:
        pmu, source = event.pmu.name, event.pmu.state
        if narrowed:
            # An unprivileged trial cannot test this, but core and built-in PMUs can exclude.
            if source.is_core or attr.type <= BREAKPOINT:
                return None
            if event.pmu.capability(Capability.NO_EXCLUDE, probe=True) is False:
                return None
            reason = self._forbids("counting in the kernel")
            return Missing(f"{reason}, and the {pmu} PMU cannot exclude it", _lower_paranoid(1))
        if event.pmu.capability(Capability.NO_EXCLUDE, probe=True):
            return _unsupported(
                f"the {pmu} PMU cannot exclude anything from its counts",
                "leave out the modifiers u, k, h, I, G and H",
            )
        for letters, flags in _EXCLUDES.items():
            if not attr.flags & flags:
                continue
            code = self._refusal_here(attr.having(0, without=flags))
            if not code or (code in FORBIDDEN and not source.is_core and attr.type > BREAKPOINT):
                return _unsupported(
                    f"the {pmu} PMU cannot exclude in this way", f"leave out {letters}"
                )
        return None
