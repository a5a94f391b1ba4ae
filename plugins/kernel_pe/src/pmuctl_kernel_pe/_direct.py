"""Opens an event for a thread that reads itself, with the fastest reader that is safe."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import attrs

from pmuctl import Missing, NotCountedError, Opened, Reading, ResolvedEvent, Target
from pmuctl_kernel_pe import _direct_why as messages
from pmuctl_kernel_pe._direct_portable import PortableReader
from pmuctl_kernel_pe._direct_why import Route
from pmuctl_kernel_pe._open import open_batch
from pmuctl_kernel_pe._plan import is_fraction
from pmuctl_kernel_pe._syscalls import Kernel

try:
    import pmuctl_kernel_pe._direct_native as native
except ImportError:
    native = None  # type: ignore[assignment]

if TYPE_CHECKING:
    from pmuctl_kernel_pe._attr import Attr
    from pmuctl_kernel_pe._pmus import Machine, Source

_FORMAT_GROUP = 8
# arm64 shows a counter to user space only if the event asks for it.
_ARM_FORMAT, _ARM_REQUEST = "config1:1", 1 << 1


def open_direct(
    machine: Machine, events: Sequence[ResolvedEvent], target: Target, cleanup: ExitStack
) -> Opened:
    first = events[0]
    kinds = {event.pmu.name for event in events if event.pmu.state.is_hybrid}
    one_count = len(events) == 1 or len(kinds) == len(events)
    if not one_count or first.kind != "counter" or target.inherit:
        return open_batch(machine, events, target, cleanup)
    if len(events) > 1:
        why = (
            "this CPU has several kinds of core, each with a counter of its own; "
            f"name one, such as {first.label}, and keep the thread on its CPUs"
        )
    elif is_fraction(first):
        why = "a top-down event is read together with slots"
    elif native is None:
        why = messages.NOT_BUILT
    elif machine.kernel.read is not os.read:
        why = "the system calls go to a stand-in for the kernel"
    else:
        return _open_native(machine, first, target, cleanup)

    with ExitStack() as own:
        opened = open_batch(machine, events, target, own)
        if _failed(opened):
            cleanup.push(own.pop_all())
            return opened
        source = None if events[1:] else first.pmu.state
        reader = PortableReader(opened.handle, own.pop_all(), first.modifiers.pinned, why, source)
    cleanup.callback(reader.close)
    return attrs.evolve(opened, direct=reader)


def _failed(opened: Opened) -> bool:
    return any(isinstance(outcome, Missing) for outcome in opened.outcomes or ())


class _Ungrouped(Kernel):
    """Opens an event without the group format, which adds a quarter to the cost of read(2)."""

    descriptor = -1

    def open(self, attr: Attr, pid: int, cpu: int, leader: int = -1, cgroup: bool = False) -> int:
        plain = attr._replace(read_format=attr.read_format & ~_FORMAT_GROUP)
        descriptor = super().open(plain, pid, cpu, leader, cgroup)
        if plain != attr:  # trial opens, made to explain an error, have no group format
            self.descriptor = descriptor
        return descriptor


def _open_native(
    machine: Machine, event: ResolvedEvent, target: Target, cleanup: ExitStack
) -> Opened:
    source: Source = event.pmu.state
    machine = copy.copy(machine)
    kernel = machine.kernel = _Ungrouped()
    obstacle = _obstacle(source, target)
    opened = None
    if not obstacle and source.formats.get("rdpmc") == _ARM_FORMAT:
        asking = attrs.evolve(event, config1=event.config1 | _ARM_REQUEST)
        opened = open_batch(machine, [asking], target, cleanup)
        if _failed(opened):
            opened, obstacle = None, messages.NOT_ON_REQUEST
    opened = opened or open_batch(machine, [event], target, cleanup)
    if _failed(opened):
        return opened
    fast = native.Reader(
        kernel.descriptor, event.modifiers.pinned, partial(messages.failure, source=source)
    )
    cleanup.callback(fast.close)  # runs before the descriptor is closed
    reader = NativeReader(fast, source, obstacle or _map(fast, kernel.descriptor, source))
    # Map first: a page that is mapped after a read(2) is wrong until the event is next scheduled.
    if source.is_core and (why := _counts_nothing(event, kernel.descriptor)):
        return Opened(outcomes=[why])
    return attrs.evolve(opened, handle=_NativeHandle(reader), direct=reader)


def _counts_nothing(event: ResolvedEvent, descriptor: int) -> Missing | None:
    from pmuctl_kernel_pe._silence import Silence, is_watched

    data = os.read(descriptor, 24)  # the count, the time enabled and the time running
    if any(data[:8]) or not any(data[16:]) or not is_watched(event):
        return None
    machine = event.pmu.state.machine
    verdict = machine.helper(Silence, machine).judge(event, 0)
    return verdict if isinstance(verdict, Missing) else None


def _obstacle(source: Source, target: Target) -> str | None:
    import threading

    if not source.is_core:
        return f"events of the {source.name} PMU have no register that user space can read"
    if target.thread not in (None, threading.get_native_id()):
        return "the event was opened by another thread than the measured one"
    return None if native.HAS_REGISTERS else messages.NO_REGISTERS


def _map(fast: native.Reader, descriptor: int, source: Source) -> str | None:
    """Maps the event's page so that reads use the register, or says why not."""
    try:
        restartable = fast.map()
    except OSError as error:
        limited = isinstance(error, PermissionError)
        remedy = "; raise kernel.perf_event_mlock_kb or ulimit -l" if limited else ""
        return f"the event's page cannot be mapped: {error.strerror}{remedy}"
    if source.is_hybrid and not restartable:
        obstacle = messages.NOT_RESTARTABLE
    elif not _agrees(fast, descriptor):
        obstacle = messages.DISAGREED
    else:
        return None
    fast.unmap()
    return obstacle


def _agrees(fast: native.Reader, descriptor: int) -> bool:
    """Whether the register's count lies between two of the kernel's.

    This catches a hypervisor or a driver whose page is wrong. A scaled count proves nothing.
    """
    with suppress(NotCountedError):
        before = os.read(descriptor, 24)
        count = fast.read()
        after = os.read(descriptor, 24)
        if after and after[8:16] == after[16:]:
            low, high = (int.from_bytes(data[:8], sys.byteorder) for data in (before, after))
            return low <= count <= high
    return True


class NativeReader:
    """Adds `path` and `why` to the C reader. `obstacle` is why the page is not mapped."""

    def __init__(self, fast: native.Reader, source: Source, obstacle: str | None) -> None:
        self._fast = fast
        self._source = source
        self._obstacle = obstacle

    # Properties, so that a caller who keeps one calls straight into C.
    @property
    def read(self) -> Callable[[], int]:
        return self._fast.read

    @property
    def read_with_times(self) -> Callable[[], tuple[int, int, int]]:
        return self._fast.read_with_times

    @property
    def path(self) -> str:
        return "rdpmc" if self._fast.route == Route.REGISTER and not self._obstacle else "read"

    @property
    def why(self) -> str:
        route = Route(self._fast.route)
        if self._obstacle or route is Route.UNMAPPED:
            return self._obstacle or "the counter is closed"
        return messages.explain(route, self._source)


class _NativeHandle:
    """Serves the `read` hook, for a caller that does not use the direct reader."""

    def __init__(self, reader: NativeReader) -> None:
        self._reader = reader

    def read(self) -> list[Reading]:
        try:
            count, enabled, running = self._reader.read_with_times()
        except NotCountedError as error:
            return [Missing(error.reason, error.remedy)]
        return [([count], enabled, running)]
