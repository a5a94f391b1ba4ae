"""Turns parsed records, in order of time, into samples and their sums by thread.

Only live threads are kept. One that has ended gives its summary, and is forgotten.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from pmuctl import Count
from pmuctl_kernel_pe._sample.parse import (
    Dropped,
    Exited,
    Forked,
    Named,
    Parsed,
    Paused,
    Resumed,
    Snapshot,
)
from pmuctl_kernel_pe._sample.records import (
    ChainedSample,
    DeviceReading,
    Lost,
    Record,
    Sample,
    Summary,
    ThreadSummary,
    Throttled,
    Values,
)
from pmuctl_kernel_pe._sample.streams import Streams

#: A CPU's samples can catch a thread after its exit was reported, while the kernel tears it down.
_LINGER_NS = 1_000_000_000


def add_values(totals: dict[str, int | None], values: Values) -> None:
    for name, value in values.items():
        if value is not None:
            totals[name] = (totals[name] or 0) + value


class _Thread:
    __slots__ = ("comm", "ended_ns", "pid", "samples", "streams", "tid", "totals")

    def __init__(self, pid: int, tid: int, comm: str, names: Sequence[str]) -> None:
        self.pid, self.tid, self.comm = pid, tid, comm
        self.ended_ns: int | None = None
        self.samples = 0
        self.streams: set[int] = set()
        self.totals: dict[str, int | None] = dict.fromkeys(names)


class Summariser:
    """`whole_cpus` says that streams belong to CPUs. `name_of` names a thread that began unseen.

    `divert` is given each sample's changes, and then no `Sample` is made, which saves much time.
    """

    def __init__(
        self,
        names: Sequence[str],
        names_by_cpu: Mapping[int, Sequence[str]],
        *,
        whole_cpus: bool,
        name_of: Callable[[int], str],
        task_clocks: Iterable[str] = (),
        divert: Callable[[Values], None] | None = None,
    ) -> None:
        self._divert = divert
        self._names = names
        self._streams = Streams(names, names_by_cpu, task_clocks)
        self._whole_cpus = whole_cpus
        self._name_of = name_of
        self._threads: dict[int, _Thread] = {}
        self._ended: deque[tuple[int, _Thread]] = deque()
        self._out: list[Record] = []
        self._totals: dict[str, int | None] = dict.fromkeys(names)
        self._samples = self._lost = self._throttled = 0

    def digest(self, records: Iterable[Parsed | DeviceReading], now_ns: int) -> list[Record]:
        """Takes all records up to `now_ns`, and returns what they give."""
        out = self._out = []
        for record in records:
            if type(record) is Snapshot:
                self._sample(record)
            else:
                self._note(record)
        while self._ended and self._ended[0][0] + _LINGER_NS <= now_ns:
            ended_ns, thread = self._ended.popleft()
            if thread.ended_ns == ended_ns:
                self._retire(thread)
        return out

    def _sample(self, snapshot: Snapshot) -> None:
        time_ns, cpu, pid, tid, ip, stream, _, _, chain = snapshot
        values = self._streams.changes(snapshot)
        thread = self._thread(pid, tid)
        thread.samples += 1
        add_values(thread.totals, values)
        if not self._whole_cpus:
            thread.streams.add(stream)
        if self._divert:
            self._divert(values)
        elif chain:
            self._out.append(ChainedSample(time_ns, pid, tid, cpu, ip, values, chain))
        else:
            self._out.append(Sample(time_ns, pid, tid, cpu, ip, values))

    def _note(self, record: Parsed | DeviceReading) -> None:
        if isinstance(record, DeviceReading):
            self._out.append(record)
        elif isinstance(record, Dropped):
            self._lost += record.records
            self._out.append(Lost(*record))
        elif isinstance(record, Paused):
            self._throttled += 1
            self._out.append(Throttled(*record))
        elif isinstance(record, Resumed):
            self._streams.note_resumed(record.stream)
        elif isinstance(record, Forked):
            parent = self._threads.get(record.parent)
            comm = parent.comm if parent else self._name_of(record.parent)
            self._begin(record.pid, record.tid, comm)
        elif isinstance(record, Named):
            thread = self._thread(record.pid, record.tid)
            # After an exec in another thread, that thread takes over the first thread's id.
            thread.comm, thread.ended_ns = record.comm, None
        elif isinstance(record, Exited) and record.tid in self._threads:
            self._end(self._threads[record.tid], record.time_ns)

    def _thread(self, pid: int, tid: int) -> _Thread:
        thread = self._threads.get(tid)
        # Another process has the id only if the records of an exit and a fork were lost.
        if thread is None or thread.pid != pid:
            return self._begin(pid, tid, self._name_of(tid))
        return thread

    def _begin(self, pid: int, tid: int, comm: str) -> _Thread:
        if earlier := self._threads.get(tid):
            self._retire(earlier)
        thread = self._threads[tid] = _Thread(pid, tid, comm, self._names)
        return thread

    def _end(self, thread: _Thread, time_ns: int) -> None:
        # 0 is the idle task, or any outside our pid namespace; -1 is any that has lost its id.
        if thread.tid > 0 and thread.ended_ns is None:
            thread.ended_ns = time_ns
            self._ended.append((time_ns, thread))

    def _retire(self, thread: _Thread) -> None:
        del self._threads[thread.tid]
        thread.ended_ns = None
        self._streams.retire(thread.streams)
        if thread.samples:
            self._samples += thread.samples
            add_values(self._totals, thread.totals)
            self._out.append(
                ThreadSummary(thread.pid, thread.tid, thread.comm, thread.samples, thread.totals)
            )

    def vanished(self, exists: Callable[[int], bool], now_ns: int) -> list[Exited]:
        """Synthetic exits for the threads whose exit records were lost."""
        return [
            Exited(now_ns, thread.pid, tid)
            for tid, thread in self._threads.items()
            if tid > 0 and thread.ended_ns is None and not exists(tid)
        ]

    def finish(self, devices: Iterable[Count]) -> list[Record]:
        """The summaries of the remaining threads, and then of the run."""
        self._out = []
        for thread in list(self._threads.values()):
            self._retire(thread)
        whole = Summary(self._samples, self._lost, self._throttled, self._totals, tuple(devices))
        return [*self._out, whole]
