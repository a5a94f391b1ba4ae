"""What a `Sampler` yields. Times are those of `time.monotonic_ns`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import attrs

from pmuctl import Count

#: The kernel's integers by row name, unscaled: clocks are in nanoseconds. None was not counted.
Values: TypeAlias = Mapping[str, int | None]
#: PERF_CONTEXT_MAX. From here up, a chain's entry says whose addresses follow: the kernel's, say.
_FIRST_MARKER = (1 << 64) - 4095


@attrs.frozen
class Sample:
    """One overflow of the leader."""

    time_ns: int
    pid: int
    tid: int
    cpu: int
    #: The address of the instruction that was running.
    ip: int
    #: Each member's change since this thread's last sample on this CPU or, when whole CPUs are
    #: sampled, since this CPU's last sample.
    values: Values


@attrs.frozen
class ChainedSample(Sample):
    """A sample of `-g`. The library gives none."""

    #: As in `Snapshot`.
    chain: bytes

    def addresses(self) -> list[int]:
        """The running instruction's, and then each return address from the innermost outwards."""
        return [word for word in memoryview(self.chain).cast("Q")[1:] if word < _FIRST_MARKER]


@attrs.frozen
class DeviceReading:
    """A member that the kernel cannot put in a sample, read when the buffer was drained."""

    time_ns: int
    #: A counter's change since its last reading, or a gauge's level.
    count: Count


@attrs.frozen
class Lost:
    """A CPU's buffer was full. The changes in later samples cover the gap."""

    time_ns: int
    cpu: int
    records: int


@attrs.frozen
class Throttled:
    """Samples came faster than the kernel allows, and it paused the leader until its next tick."""

    time_ns: int
    cpu: int


@attrs.frozen
class ThreadSummary:
    """The sum of one thread's samples. It comes once: after the thread's end, or the run's."""

    pid: int
    tid: int
    comm: str
    samples: int
    totals: Values


@attrs.frozen
class Summary:
    """The last record: the sum of all others."""

    samples: int
    lost: int
    throttled: int
    totals: Values
    devices: tuple[Count, ...]


Record: TypeAlias = Sample | DeviceReading | Lost | Throttled | ThreadSummary | Summary
