"""Checks what was asked for: the group, its leader, the rate and the buffer's size."""

from __future__ import annotations

import mmap
from collections.abc import Sequence

from pmuctl import (
    Capability,
    Catalog,
    EventError,
    Missing,
    NotCountedError,
    PmuctlError,
    ResolvedEvent,
    Scope,
    read_text,
)
from pmuctl_kernel_pe._generic import BREAKPOINT, TRACEPOINT
from pmuctl_kernel_pe._pmus import Machine, Source

_DEFAULT_FREQUENCY = 1000
#: The most that a user may lock for each CPU, unless the system's limits were changed.
_DEFAULT_BUFFER = 512 << 10
_LARGEST_BUFFER = 1 << 30
_LEAD_WITH = "put an event such as cpu-clock or cycles first"


def _is_recorded(event: ResolvedEvent) -> bool:
    return isinstance(event.pmu.state, Source) and event.pmu.scope is Scope.EACH


class Request:
    """Raises `PmuctlError` for a mistake, and `NotCountedError` for a leader that is missing."""

    def __init__(
        self,
        catalog: Catalog,
        given: Sequence[str | ResolvedEvent],
        period: int | None,
        frequency: int | None,
        buffer_size: int | None,
        *,
        call_chains: bool = False,
        side_band: bool = False,
    ) -> None:
        self.call_chains = call_chains
        #: Whether mappings are tracked, and tasks' records kept, for perf.data.
        self.side_band = side_band
        events = _resolve(catalog, given)
        leader = events[0]
        _check_leader(leader)
        self.machine: Machine = leader.pmu.state.machine
        #: The members that the kernel puts in each sample, and those that we read ourselves.
        self.recorded = [event for event in events if _is_recorded(event)]
        self.devices = [event for event in events if not _is_recorded(event)]
        _check_group(self.recorded)
        self.period, self.frequency = self._rate(leader, period, frequency)
        self.buffer_size = _buffer_size(buffer_size)
        #: Whether to take larger buffers if they can be had: chains are long, and disks stall.
        self.wants_room = buffer_size is None and (call_chains or side_band)
        if leader.missing:
            raise cannot_lead(leader, leader.missing)

    def members_on(self, cpu: int) -> list[ResolvedEvent]:
        """The group on `cpu`, or none. On a hybrid processor each kind of core has its own."""
        here = [
            event
            for event in self.recorded
            if all(cpus is None or cpu in cpus for cpus in (event.pmu.cpus, event.cpus))
        ]
        return here if here and here[0].text == self.recorded[0].text else []

    def _rate(
        self, leader: ResolvedEvent, period: int | None, frequency: int | None
    ) -> tuple[int, int]:
        """The period and the frequency, one of them 0."""
        if period is not None and frequency is not None:
            raise PmuctlError("both a period and a frequency are given", "choose one")
        if "period" in leader.settings:  # as in perf, the event's own term wins
            period, frequency = int(leader.settings["period"]), None
        if period is None and frequency is None and leader.type in (TRACEPOINT, BREAKPOINT):
            period = 1
        if period is not None:
            return _positive("period", period, (1 << 63) - 1), 0
        limit = read_text(self.machine.host.proc / "sys/kernel/perf_event_max_sample_rate") or ""
        most = int(limit) if limit.isdecimal() else 1 << 31
        if frequency is None:
            return 0, min(_DEFAULT_FREQUENCY, most)
        if _positive("frequency", frequency, 1 << 31) > most:
            raise PmuctlError(
                f"the kernel allows at most {most} samples a second",
                "ask for fewer, or raise the sysctl kernel.perf_event_max_sample_rate",
            )
        return 0, frequency


def cannot_lead(leader: ResolvedEvent, why: Missing) -> NotCountedError:
    return NotCountedError(f"cannot sample {leader.label}: {why.reason}", why.remedy)


def _resolve(catalog: Catalog, given: Sequence[str | ResolvedEvent]) -> list[ResolvedEvent]:
    events: list[ResolvedEvent] = []
    for each in given:
        if not isinstance(each, (str, ResolvedEvent)):
            raise EventError(
                f"an event is a string, not {type(each).__name__}", "unpack a list with *"
            )
        events += catalog.resolve(each) if isinstance(each, str) else [each]
    if not events:
        raise EventError("no event is named", "name a group such as '{cpu-clock,page-faults}:S'")
    return events


def _check_leader(leader: ResolvedEvent) -> None:
    pmu = leader.pmu
    if pmu.capability(Capability.NO_INTERRUPT, probe=_is_recorded(leader)):
        why = f"{pmu.name} cannot sample (NO_INTERRUPT)"
    elif not _is_recorded(leader):
        why = f"{pmu.name} cannot sample a thread or a CPU"
    else:
        return
    raise EventError(f"{why}, so {leader.label} cannot lead", _LEAD_WITH)


def _check_group(events: Sequence[ResolvedEvent]) -> None:
    if len({event.group for event in events}) > 1:
        raise EventError("only one group can be sampled", "put all events in one {...}")
    names: set[str] = set()
    for event in events:
        if event.label in names:
            raise EventError(
                f"two members are named {event.label}", "leave one out, or rename it with name="
            )
        names.add(event.label)


def _positive(what: str, number: int, most: int) -> int:
    if not isinstance(number, int) or not 0 < number <= most:
        raise PmuctlError(f"the {what} must be a whole number from 1 to {most}, not {number!r}")
    return number


def _buffer_size(size: int | None) -> int:
    """The kernel wants 2ⁿ pages."""
    size = _DEFAULT_BUFFER if size is None else _positive("buffer's size", size, _LARGEST_BUFFER)
    return max(1 << (size - 1).bit_length(), mmap.PAGESIZE)
