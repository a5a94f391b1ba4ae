"""Opens the group and the rings for a whole target, and keeps them until the end.

An inherited event can be mapped only if it is bound to a CPU, so each thread has a group on each.
Beside each group is a tracker: an idle event that reports threads' starts, names and ends.
"""

from __future__ import annotations

import errno
import mmap
import select
import struct
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from pmuctl import Missing, Narrowed, NotCountedError, Target, TargetError, threads_of
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import DUMMY, Attr
from pmuctl_kernel_pe._generic import BREAKPOINT, SOFTWARE, TRACEPOINT
from pmuctl_kernel_pe._handle import read_retrying
from pmuctl_kernel_pe._sample.group import ANY_THREAD, Group, reasons_at
from pmuctl_kernel_pe._sample.parse import READ_FORMAT, SAMPLE_TYPE
from pmuctl_kernel_pe._sample.request import Request, cannot_lead
from pmuctl_kernel_pe._sample.ring import Ring, for_ring

_MMAP, _COMM, _TASK, _MMAP2, _COMM_EXEC = 1 << 8, 1 << 9, 1 << 13, 1 << 23, 1 << 24
_BUILD_ID = 1 << 34
#: The flags that ask for all that perf.data needs to know of tasks.
SIDE_BAND = _MMAP | _MMAP2 | _COMM | _COMM_EXEC | _TASK
_TRACKER = for_ring(DUMMY)._replace(read_format=READ_FORMAT).having(_attr.DISABLED | _COMM | _TASK)
_TRACKER_RING = max(64 << 10, mmap.PAGESIZE)
#: The ring sizes to try if `Request.wants_room`, and the limit on their total size.
_ROOMY_RINGS, _MOST_ROOM = (4 << 20, 2 << 20, 1 << 20), 128 << 20
_ATTEMPTS = 4
_RUNNING = struct.Struct("=8xQ")
_LARGEST_READ = 16 << 10


class _Site(NamedTuple):
    """One thread on one CPU. Where the leader cannot count, there is only the tracker."""

    tracker: int
    leader: int | None
    cpu: int


class Opening:
    """Nothing is sampled until `start`."""

    def __init__(self, request: Request, target: Target, cleanup: ExitStack) -> None:
        self._request = request
        self._target = target
        self._kernel = request.machine.kernel
        self._host = request.machine.host
        self._online = self._host.online_cpus()
        self._wanted = {cpu: request.members_on(cpu) for cpu in target.cpus or self._online}
        if not any(self._wanted.values()):
            raise cannot_lead(request.recorded[0], Missing("it counts on none of these CPUs"))
        self._on_exec = _attr.ENABLE_ON_EXEC if target.start_on_exec else 0
        self._inherit = _attr.INHERIT if target.inherit and not target.cpus else 0
        #: Whether new threads must be given to `follow`, as the kernel will not pass the group on.
        self.follows = bool(self._inherit) and not self._kernel_inherits_samples()
        #: Whether a thread that began during the opening may have been missed.
        self.restless = False
        self.rings: dict[int, Ring] = {}
        self._groups: dict[tuple[str, ...], Group] = {}
        self._sites: list[_Site] = []
        #: By leader: its CPU, and what closes it.
        self._followed: dict[int, tuple[int, ExitStack]] = {}
        self._released: Counter[str] = Counter()
        self._hangups = select.poll()
        self._cleanup = cleanup
        self._tracker = self._tracker_attr()
        self._listed: set[int] = set()
        self._tracks_early = False
        #: For how long the trackers ran before the groups did.
        self._head_start = 0
        if request.wants_room:
            self._map_roomy_rings()
        self._events = ExitStack()
        cleanup.callback(self._close_events)
        self._open()

    def _kernel_inherits_samples(self) -> bool:
        """Before 6.12, Linux refuses `inherit` together with PERF_SAMPLE_READ."""
        trial = DUMMY._replace(sample_period=1, sample_type=SAMPLE_TYPE, read_format=READ_FORMAT)
        return self._kernel.refusal(trial.having(_attr.DISABLED | _attr.INHERIT)) != errno.EINVAL

    def _tracker_attr(self) -> Attr:
        attr = _TRACKER.having(self._inherit | self._on_exec)
        if not self._request.side_band:
            return attr
        # Since 5.12. With a build ID, perf takes no names from a file that was rebuilt since.
        lacks_ids = self._kernel.refusal(_TRACKER.having(SIDE_BAND | _BUILD_ID))
        return attr.having(SIDE_BAND | (0 if lacks_ids else _BUILD_ID))

    def _map_roomy_rings(self) -> None:
        """All or none, as the first few could take all the memory that may be locked."""
        for size in _ROOMY_RINGS:
            if size * len(self._online) <= _MOST_ROOM:
                with suppress(OSError, NotCountedError), ExitStack() as trial:
                    self.rings = {cpu: Ring(self._kernel, cpu, size, trial) for cpu in self._online}
                    self._cleanup.enter_context(trial.pop_all())
                    return

    def _open(self) -> None:
        # A thread that starts meanwhile inherits none, some or all of the events. Opening them on
        # it as well could count it twice, so begin again.
        for _ in range(_ATTEMPTS):
            self._close_events()
            listed = self._list_threads()
            opened = [thread for thread in listed if self._open_thread(thread)]
            self.restless = not (
                set(self._list_threads()) <= set(listed) and self._groups_readable()
            )
            if not self.restless:
                break
        if not opened:
            raise TargetError("the target ended before sampling began")
        self._listed = set(listed)

    def track(self) -> None:
        """Starts the trackers ahead of the groups, so that procfs can be read without a gap."""
        if not self._on_exec:
            self._tracks_early = True
            for site in self._sites:
                self._kernel.enable(site.tracker)
            self._look_for_untracked()

    def start(self) -> None:
        if self._tracks_early:
            trackers = (site.tracker for site in self._sites if site.leader is not None)
            self._head_start = self._running(trackers) or 0
        for site in self._sites:
            for descriptor in () if self._on_exec else (site.tracker, site.leader):
                if descriptor is not None:
                    self._kernel.enable(descriptor)
        if not self._tracks_early:
            self._look_for_untracked()

    def _look_for_untracked(self) -> None:
        if self.follows:  # a tracker reports no thread that began before it was enabled
            self.restless |= not set(self._list_threads()) <= self._listed

    def _list_threads(self) -> list[int]:
        return [ANY_THREAD] if self._target.cpus else threads_of(self._host, self._target)

    def _groups_readable(self) -> bool:
        """A group cannot be read while some task has inherited only a part of it."""
        return all(
            read_retrying(self._kernel, site.leader, _LARGEST_READ, timeout=0.01) is not None
            for site in self._sites
            if site.leader is not None
        )

    def _open_thread(self, thread: int) -> bool:
        """Says whether the thread was still there."""
        for cpu in self._online:
            try:
                leader = self._open_group(thread, cpu, self._events)
                tracker = self._kernel.open(self._tracker, thread, cpu)
                self._events.callback(self._kernel.close, tracker)
                self._ring(cpu).attach(tracker)
            except ProcessLookupError:
                return False
            except OSError as error:
                self._close_events()  # finding the reason takes descriptors
                raise cannot_lead(
                    self._request.recorded[0], self._why(error, thread, cpu)
                ) from None
            self._sites.append(_Site(tracker, leader, cpu))
        return True

    def _why(self, error: OSError, thread: int, cpu: int) -> Missing:
        if error.errno == errno.EMFILE:
            return Missing(
                "the limit on open files is reached: each member needs one per thread and CPU",
                "raise it with ulimit -n, or sample fewer threads",
            )
        leader, code = self._request.recorded[0], error.errno or errno.EIO
        return reasons_at(self._request, thread, cpu).refused(leader, DUMMY, code, narrowed=False)

    def _open_group(self, thread: int, cpu: int, cleanup: ExitStack) -> int | None:
        if not (kind := self._kind(cpu)):
            return None
        if kind not in self._groups:
            flags = self._on_exec | (0 if self.follows else self._inherit)
            self._groups[kind] = Group(self._request, self._wanted[cpu], flags, thread, cpu)
        leader = self._groups[kind].open(thread, cpu, cleanup)
        self._ring(cpu).attach(leader)
        return leader

    def _kind(self, cpu: int) -> tuple[str, ...]:
        return tuple(event.label for event in self._wanted.get(cpu, ()))

    def _ring(self, cpu: int) -> Ring:
        if cpu not in self.rings:
            size = self._request.buffer_size
            if not (self._kind(cpu) or self._request.side_band):
                size = min(size, _TRACKER_RING)
            self.rings[cpu] = Ring(self._kernel, cpu, size, self._cleanup)
        return self.rings[cpu]

    def groups(self) -> list[tuple[Group, list[int]]]:
        """Each kind of CPU's group, with those CPUs."""
        return [
            (group, [cpu for cpu in self._wanted if self._kind(cpu) == kind])
            for kind, group in self._groups.items()
        ]

    def names_by_cpu(self) -> dict[int, list[str]]:
        """The row name of each value in a CPU's samples."""
        return {
            cpu: [event.label for event, _ in group.members]
            for group, cpus in self.groups()
            for cpu in cpus
        }

    def outcomes(self) -> dict[str, Missing | Narrowed]:
        """By row name, the members that do not count as they were asked to."""
        placed = {name for kind in self._groups for name in kind}
        nowhere = Missing("it counts on none of the sampled CPUs")
        found: dict[str, Missing | Narrowed] = {
            event.label: nowhere for event in self._request.recorded if event.label not in placed
        }
        for group in self._groups.values():
            found |= group.outcomes
        return found

    def follow(self, thread: int) -> Missing | None:
        """Starts the group on a new thread, unless it has ended. Returns why that failed."""
        for cpu in self._online:
            with ExitStack() as cleanup:
                try:
                    leader = self._open_group(thread, cpu, cleanup)
                    if leader is None:
                        continue
                    self._kernel.enable(leader)
                except ProcessLookupError:
                    return None
                except OSError as error:
                    return self._why(error, thread, cpu)
                except NotCountedError as error:
                    return Missing(error.reason, error.remedy)
                self._followed[leader] = cpu, cleanup.pop_all()
                self._hangups.register(leader, select.POLLHUP)
        return None

    def release_ended(self) -> None:
        """Closes the groups of followed threads that have ended."""
        for leader, _ in self._hangups.poll(0):
            self._hangups.unregister(leader)
            cpu, cleanup = self._followed.pop(leader)
            with cleanup:
                self._released.update(self._counts(leader, cpu))

    def stop(self) -> None:
        for leader in self._followed:
            self._kernel.disable(leader)
        for site in self._sites:
            for descriptor in site.tracker, site.leader:
                if descriptor is not None:
                    self._kernel.disable(descriptor)

    def share(self) -> float:
        """The share of the time for which the group was on the hardware, once it has stopped."""
        types = {event.type for group in self._groups.values() for event, _ in group.members}
        if types <= {SOFTWARE, TRACEPOINT, BREAKPOINT} or self.follows:
            return 1
        # A thread's enabled time includes its time on other CPUs. The tracker's running time does
        # not, and a tracker never waits for a counter.
        sites = [(site.tracker, site.leader) for site in self._sites if site.leader is not None]
        possible = (self._running(tracker for tracker, _ in sites) or 0) - self._head_start
        running = self._running(leader for _, leader in sites)
        return running / possible if possible > 0 and running is not None else 1

    def final_counts(self) -> Counter[str]:
        """By row name, once it has stopped. They are too low if a group cannot be read."""
        counts = self._released.copy()
        for site in self._sites:
            if site.leader is not None:
                counts.update(self._counts(site.leader, site.cpu))
        for leader, (cpu, _) in self._followed.items():
            counts.update(self._counts(leader, cpu))
        return counts

    def _counts(self, leader: int, cpu: int) -> dict[str, int]:
        data = read_retrying(self._kernel, leader, _LARGEST_READ, timeout=0.01) or b""
        names = (event.label for event, _ in self._groups[self._kind(cpu)].members)
        return dict(zip(names, memoryview(data[_RUNNING.size :]).cast("Q"), strict=False))

    def _running(self, descriptors: Iterable[int]) -> int | None:
        total = 0
        for descriptor in descriptors:
            data = read_retrying(self._kernel, descriptor, _LARGEST_READ, timeout=0.1)
            if data is None:
                return None
            # A pinned group that lost its counters gives nothing.
            total += _RUNNING.unpack_from(data)[0] if data else 0
        return total

    def _close_events(self) -> None:
        while self._followed:
            _, (_, cleanup) = self._followed.popitem()
            cleanup.close()
        self._sites.clear()
        self._events.close()
