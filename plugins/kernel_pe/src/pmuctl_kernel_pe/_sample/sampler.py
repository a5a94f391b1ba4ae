"""The library's form of `pmuctl sample`: drains the rings, and yields records in order of time."""

from __future__ import annotations

import select
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from pmuctl import (
    Catalog,
    Command,
    Ending,
    Host,
    Missing,
    Narrowed,
    NotCountedError,
    ResolvedEvent,
    Target,
    complete_target,
    read_text,
)
from pmuctl_kernel_pe._generic import SOFTWARE
from pmuctl_kernel_pe._sample import threads
from pmuctl_kernel_pe._sample.coverage import coverage_note
from pmuctl_kernel_pe._sample.opening import Opening
from pmuctl_kernel_pe._sample.parse import Forked, Parsed, parse
from pmuctl_kernel_pe._sample.records import DeviceReading, Record, Summary
from pmuctl_kernel_pe._sample.request import Request
from pmuctl_kernel_pe._sample.summary import Summariser

if TYPE_CHECKING:
    from typing_extensions import Self

    from pmuctl_kernel_pe._sample.devices import Devices
    from pmuctl_kernel_pe._sample.perf_data.recorder import Recorder

_MS = 1_000_000
#: The longest time between drains, and how long a record is held for earlier ones of other CPUs.
_DRAIN_NS = _HOLD_NS = 100 * _MS
#: The time between looks for new threads, where the kernel does not pass the group on to them.
_LOOK_NS = 2 * _MS
_DEVICE_PATIENCE_NS = 20 * _MS
_SWEEP_NS = 2000 * _MS
_FULL_SHARE = 0.98
_TASK_CLOCK = SOFTWARE, 1
_TIME = attrgetter("time_ns")

_FOLLOWING = (
    "before Linux 6.12 a new thread does not inherit the group, so it is sampled only from a few "
    "milliseconds after its start; use -a to miss nothing"
)
_RESTLESS = "the target kept starting tasks while sampling began, and some may be left out"


def sample(
    *events: str | ResolvedEvent,
    period: int | None = None,
    frequency: int | None = None,
    command: Sequence[str] | Command | None = None,
    target: Target | None = None,
    buffer_size: int | None = None,
    catalog: Catalog | None = None,
) -> Sampler:
    """Samples a group at every `period` counts of its leader, or `frequency` times a second.

    It samples `target`, or else `command`, or else the whole system, until the command or the
    target ends. A command given as words is run, and killed if it outlives the sampler. A `Command`
    is the caller's to start and to close. `buffer_size` is in bytes for each CPU.

    Raises `EventError`, `TargetError` or `CommandError`; `NotCountedError` if the leader cannot be
    sampled here; `PmuctlError` for a number that is out of range.
    """
    with ExitStack() as cleanup:
        catalog = catalog or cleanup.enter_context(Catalog())
        request = Request(catalog, events, period, frequency, buffer_size)
        if command is None or isinstance(command, Command):
            child = command
        else:
            child = cleanup.enter_context(Command(command))
        sampler = Sampler(catalog, request, target or Target(), child, cleanup)
        if child is not None and child is not command:
            child.start()
        sampler._cleanup = cleanup.pop_all()
    return sampler


def sample_for_command_line(
    catalog: Catalog,
    request: Request,
    target: Target,
    command: Command | None,
    recorder: Recorder | None,
) -> Sampler:
    """As `sample`, with what the library does not offer: call chains and perf.data."""
    with ExitStack() as cleanup:
        sampler = Sampler(catalog, request, target, command, cleanup, recorder)
        sampler._cleanup = cleanup.pop_all()
    return sampler


class Sampler:
    """An iterator of records, as `sample` returns it. It is for one thread at a time.

    It closes itself after the last record; use `with` in case you leave earlier. The buffers are
    drained only while it is iterated, and what overflows meanwhile is `Lost`.
    """

    def __init__(
        self,
        catalog: Catalog,
        request: Request,
        target: Target,
        command: Command | None,
        cleanup: ExitStack,
        _recorder: Recorder | None = None,
    ) -> None:
        self._host = catalog.host
        self._cleanup: ExitStack | None = None
        #: The command that it runs or waits for. Its `status` is set once it has ended.
        self.command = command
        #: What to know about the numbers, a line each. It can grow until the last record.
        self.notes: list[str] = []
        target = complete_target(self._host, target, command)
        self._recorder = _recorder
        open_devices = partial(_open_devices, catalog, request, target, cleanup)
        self._devices = None if _recorder else open_devices()
        self._ending = cleanup.enter_context(closing(Ending(target, command)))
        self._clock_offset = _clock_offset(self._host)
        name_of = threads.thread_namer(self._host, target)
        self._opening = opening = Opening(request, target, cleanup)
        if _recorder:
            opening.track()
            self.notes += _recorder.prepare(request, target, opening)
            self._devices = open_devices()  # only now, or they would count while procfs is read
        opening.start()
        #: By row name, the kernel's members that are not counted, or not all that was asked.
        self.outcomes: Mapping[str, Missing | Narrowed] = opening.outcomes()
        #: The members that are in each sample, leader first.
        self.events: Sequence[ResolvedEvent] = request.recorded
        if opening.restless:
            self._note(_RESTLESS)
        self._summariser = Summariser(
            [event.label for event in request.recorded],
            opening.names_by_cpu(),
            whole_cpus=bool(target.cpus),
            name_of=name_of,
            task_clocks=[e.label for e in request.recorded if (e.type, e.config) == _TASK_CLOCK],
            divert=_recorder.changes.append if _recorder else None,
        )
        self._parse: Callable[[bytes, int], list[Parsed]] = parse
        if request.call_chains or request.side_band:
            self._parse = partial(parse, chains=request.call_chains, side_band=request.side_band)
        self._pending: list[Parsed | DeviceReading] = []
        self._stopped = False
        self._batches = self._run()
        self._records = chain.from_iterable(self._batches)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Record:
        return next(self._records)

    def batches(self) -> Iterator[list[Record]]:
        """The same records as a list for each drain: ten times a second or more, even if empty."""
        return self._batches

    def stop(self) -> None:
        """Takes no more samples. Iterating gives those that remain, and then the summaries."""
        if not self._stopped and self._cleanup is not None:
            self._stopped = True
            self._opening.stop()

    def close(self) -> None:
        cleanup, self._cleanup = self._cleanup, None
        if cleanup is not None:
            cleanup.close()

    def _run(self) -> Iterator[list[Record]]:
        try:
            yield from self._drains()
            last = self._finish()
        finally:
            self.close()
        yield last

    def _drains(self) -> Iterator[list[Record]]:
        waiter = select.poll()
        for ring in self._opening.rings.values():
            waiter.register(ring.descriptor, select.POLLIN)
        # Of several tasks, one that has ended would keep waking us.
        for descriptor in self._ending.descriptors if self.command is not None else ():
            waiter.register(descriptor, select.POLLIN)
        drained = swept = time.monotonic_ns()
        while self._goes_on():
            idle_since = time.monotonic_ns()
            self._wait(waiter, drained + _DRAIN_NS)
            drained = time.monotonic_ns()
            self._collect()
            # The rings fill by at most a quarter while we idle, so they have room for this wait.
            self._read_devices(min(drained - idle_since, _DEVICE_PATIENCE_NS) / 1e9)
            if drained - swept >= _SWEEP_NS:
                swept = time.monotonic_ns()
                self._pending += self._summariser.vanished(threads.exists, swept)
            yield self._digest(drained - _HOLD_NS)

    def _goes_on(self) -> bool:
        if self._cleanup is None:
            raise NotCountedError("the sampler is closed")
        return not (self._stopped or self._ending.has_come())

    def _wait(self, waiter: select.poll, deadline_ns: int) -> None:
        rings = self._opening.rings.values()
        # Any poll of a ring clears its wake-up, so check the backlog as well.
        while not any(ring.pages.backlog() >= ring.watermark for ring in rings):
            left = max(deadline_ns - time.monotonic_ns(), 0)
            step = min(left, _LOOK_NS) if self._opening.follows else left
            if waiter.poll(step / _MS) or step == left:
                return
            self._collect()

    def _collect(self) -> None:
        taken = [(ring.pages.take(), cpu) for cpu, ring in self._opening.rings.items()]
        records = [record for data, cpu in taken for record in self._parse(data, cpu)]
        if offset := self._clock_offset:
            records = [record._replace(time_ns=record.time_ns + offset) for record in records]
        self._pending += records
        if self._opening.follows and not self._stopped:
            self._opening.release_ended()
            for thread in {record.tid for record in records if isinstance(record, Forked)}:
                self._note(_FOLLOWING)
                if why := self._opening.follow(thread):
                    self._note(f"some new threads are not sampled, or not on every CPU: {why}")

    def _read_devices(self, timeout: float | None) -> None:
        if self._devices is not None:
            self._pending += self._devices.read(timeout)

    def _digest(self, until_ns: int) -> list[Record]:
        pending = self._pending
        pending.sort(key=_TIME)
        due = bisect_right(pending, until_ns, key=_TIME)
        self._pending = pending[due:]
        return self._summarise(pending[:due], until_ns)

    def _summarise(self, due: list[Parsed | DeviceReading], until_ns: int) -> list[Record]:
        records = self._summariser.digest(due, until_ns)
        if self._recorder:
            self._recorder.write(due)
        return records

    def _finish(self) -> list[Record]:
        self.stop()
        self._collect()
        for cpu, ring in self._opening.rings.items():
            if ring.pages.was_crowded and not ring.prompt():
                self._note(f"CPU {cpu} may have lost more records at the end than are reported")
        self._collect()
        self._read_devices(None)
        if (share := self._opening.share()) < _FULL_SHARE:
            self._note(
                f"the group had the hardware's counters for {share:.0%} of the time, and its "
                f"values cover only that; {self._remedy_for_sharing()}"
            )
        if changed := set(self._opening.rings) ^ set(self._host.online_cpus()):
            self._note(f"CPU {min(changed)} came online or went offline, and was not fully sampled")
        records = self._summarise(sorted(self._pending, key=_TIME), 0)
        self._pending = []
        records += self._summariser.finish(self._devices.totals() if self._devices else ())
        summary = records[-1]
        assert isinstance(summary, Summary)
        if note := coverage_note(summary.totals, self._opening.final_counts()):
            self._note(note)
        return records

    def _remedy_for_sharing(self) -> str:
        from pmuctl_kernel_pe._turns import WATCHDOG_IS_ON, WATCHDOG_OFF, has_watchdog

        remedy = "sample fewer events, or end other profilers"
        if has_watchdog(self._host):
            return f"{WATCHDOG_IS_ON}: {WATCHDOG_OFF}, {remedy}"
        return remedy

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _open_devices(
    catalog: Catalog, request: Request, target: Target, cleanup: ExitStack
) -> Devices | None:
    if not request.devices:
        return None
    from pmuctl import Session
    from pmuctl_kernel_pe._sample.devices import Devices

    session = Session(*request.devices, target=target, catalog=catalog)
    return Devices(cleanup.enter_context(session))


def _clock_offset(host: Host) -> int:
    """What a time namespace adds to our monotonic clock, but not to the times in records."""
    for line in (read_text(host.proc / "self/timens_offsets") or "").splitlines():
        clock, *offset = line.split()
        if clock == "monotonic":
            return int(offset[0]) * 1000 * _MS + int(offset[1])
    return 0
