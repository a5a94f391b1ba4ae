"""Counters that take more than one number from NVML, or may stand still."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pmuctl import Incomplete, Missing, Reset
from pmuctl_nvml._library import Refusal
from pmuctl_nvml._sources import PCIE_GENERATION, PCIE_LANES

#: Gives nanoseconds.
Clock = Callable[[], int]

_STILL = Missing(
    "the GPU's energy counter did not move: it has stopped, or the time was too short for it"
)
_STOPPED_NS = 2_000_000_000  # twenty of its updates
_UNSAMPLED_NS = 1_000_000_000  # the longest that NVML's utilisation looks back
_UNSAMPLED = Missing("over 1 s passed between two samples of the GPU")
_WRAP = 2**32
_MAY_HAVE_WRAPPED = Missing(
    "the GPU's PCIe counter has 32 bits, and may have wrapped unseen between two reads",
    "count fewer of the GPU's events at once, or on a machine that is less busy",
)
_FELL = Missing("the GPU's counter was reset")


class Energy:
    """Withholds a change of 0, since a GPU always uses some energy.

    A poll or an interval may fall between two updates, and marking it would make a long run's total
    partial. So they are marked only once the counter has clearly stopped. `Reset` says so and,
    unlike `Missing`, still serves as a baseline.
    """

    def __init__(self, get: Callable[[], int], clock: Clock, is_end: Callable[[], bool]) -> None:
        self._get, self._clock, self._is_end = get, clock, is_end
        #: The reading that the next one's measurement starts from.
        self._start: int | None = None
        #: The latest reading, and when it was first seen.
        self._latest = -1, 0

    def __call__(self) -> int | Reset:
        value, now = self._get(), self._clock()
        if value != self._latest[0]:
            self._latest = value, now
        if self._start is None:
            self._start = value
            return value or Reset(0, _STILL)
        is_still = now - self._latest[1] > _STOPPED_NS
        if self._is_end():
            is_still, self._start = is_still or value == self._start, value
        return Reset(value, _STILL) if is_still else value


class _Gaps:
    """Gives the nanoseconds since it was last called; 0 the first time."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last_ns: int | None = None

    def __call__(self) -> int:
        before, self._last_ns = self._last_ns, self._clock()
        return 0 if before is None else self._last_ns - before


class BusyTime:
    """Nanoseconds. Each sample of the utilisation stands for the time since the one before."""

    def __init__(self, get: Callable[[], int], clock: Clock) -> None:
        self._get, self._gap = get, _Gaps(clock)
        self._total = 0

    def __call__(self) -> int | Incomplete:
        percent, gap = self._get(), self._gap()
        self._total += min(gap, _UNSAMPLED_NS) * percent // 100
        return Incomplete(self._total, _UNSAMPLED) if gap > _UNSAMPLED_NS else self._total


class Sampled:
    """A level whose peak is known only from these samples."""

    def __init__(self, get: Callable[[], int], clock: Clock) -> None:
        self._get, self._gap = get, _Gaps(clock)

    def __call__(self) -> int | Incomplete:
        value, gap = self._get(), self._gap()
        return Incomplete(value, _UNSAMPLED) if gap > _UNSAMPLED_NS else value


def pcie_rate(handle: object) -> float:
    """The most bytes a second, one way. A lane of PCIe 4 has 2 GB/s; a generation doubles it."""
    try:
        generation, lanes = PCIE_GENERATION(handle), PCIE_LANES(handle)
    except Refusal:
        generation = lanes = 0
    if not (0 < generation < 16 and 0 < lanes <= 32):
        generation, lanes = 6, 16
    return lanes * 2e9 * 2.0 ** (generation - 4)


class PcieBytes:
    """nvml.h says only that it may wrap, so it has 32 bits until a value needs more."""

    def __init__(self, get: Callable[[], int], clock: Clock, rate: float) -> None:
        self._get, self._clock, self._rate = get, clock, rate
        self._total = 0
        #: The last reading, and when its read began.
        self._last: tuple[int, int] | None = None
        self._is_wide = False

    def __call__(self) -> int | Reset | Incomplete:
        began = self._clock()
        value = self._get()
        (before, since), self._last = self._last or (value, began), (value, began)
        self._is_wide |= value >= _WRAP
        most = self._rate * (self._clock() - since) / 1e9
        change = value - before if self._is_wide else (value - before) % _WRAP
        if value < before and (self._is_wide or change > most):
            return Reset(self._total, _FELL)
        self._total += change
        # With no change, an idle link is far likelier than an exact wrap.
        if change and not self._is_wide and change + _WRAP <= most:
            return Incomplete(self._total, _MAY_HAVE_WRAPPED)
        return self._total


class LinkSum:
    """The sum of counters, of which one may fall while the others hide that."""

    def __init__(self, links: Sequence[Callable[[], int]]) -> None:
        self._links = links
        self._last = [0] * len(links)

    def __call__(self) -> int | Reset:
        values = [get() for get in self._links]
        before, self._last = self._last, values
        has_fallen = any(new < old for new, old in zip(values, before, strict=True))
        return Reset(sum(values), _FELL) if has_fallen else sum(values)
