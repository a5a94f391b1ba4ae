"""Opens a card's events, each on its own, so that a failure costs only its row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from pmuctl import DeviceLost, Incomplete, Missing, Opened, Reset, ResolvedEvent
from pmuctl_nvml._cards import Card, lost
from pmuctl_nvml._counters import BusyTime, Energy, LinkSum, PcieBytes, Sampled, pcie_rate
from pmuctl_nvml._events import NAMES
from pmuctl_nvml._gpm import METRIC_IDS, Gpm, require_support
from pmuctl_nvml._library import NVML, Refusal, call
from pmuctl_nvml._sources import LINK_FIELDS, SOURCES, first_answering, link_sources

Reading = int | Reset | Incomplete | Missing
Reader = Callable[[], Reading]

_NOT_IN_MIG = ("nvml_utilization", "nvml_memory_utilization", "nvml_busy_time")
_UNDER_MIG = Missing("a GPU that is split by MIG does not report its utilisation", unsupported=True)


def open_readers(
    card: Card, events: Sequence[ResolvedEvent], cleanup: ExitStack
) -> Opened | Missing:
    if card.failure:
        return card.failure
    try:
        cleanup.enter_context(NVML.in_use())
        # Without a run, nothing tells a poll from an end. What is watched unasked has no end.
        each_read_ends = not any(event.max_gap or event.unasked for event in events)
        device = _Device(card, cleanup, each_read_ends=each_read_ends)
    except Refusal as failure:
        return _reason(failure)
    opened = [device.open(event.name) for event in events]
    return Opened(
        [each for each in opened if not isinstance(each, Missing)],
        [each if isinstance(each, Missing) else None for each in opened],
    )


def lacking_events(card: Card) -> dict[str, Missing]:
    if card.failure:
        return dict.fromkeys(NAMES, card.failure)
    try:
        with NVML.in_use(), ExitStack() as cleanup:
            device = _Device(card, cleanup, each_read_ends=False)
            return {name: why for name in NAMES if (why := device.lacks(name))}
    except Refusal as failure:
        return dict.fromkeys(NAMES, failure.why)
    except DeviceLost as error:
        return dict.fromkeys(NAMES, Missing(error.reason, error.remedy))


def _reason(failure: Refusal) -> Missing:
    if failure.means_lost:
        raise lost(failure.why)
    return failure.why


class _Device:
    """A card in use. With `each_read_ends`, a read outside a run ends a measurement."""

    def __init__(self, card: Card, cleanup: ExitStack, *, each_read_ends: bool) -> None:
        self._card, self._cleanup, self._each_read_ends = card, cleanup, each_read_ends
        self._handle = card.handle()
        self._gpm: Gpm | None = None

    def open(self, name: str) -> Reader | Missing:
        try:
            return partial(self._read, self._reader(name))
        except Refusal as failure:
            why = _reason(failure)
        return _UNDER_MIG if why.unsupported and name in _NOT_IN_MIG and self._has_mig() else why

    def lacks(self, name: str) -> Missing | None:
        """It takes no GPM sample, which would start the GPU's own sampling."""
        if name not in METRIC_IDS:
            return why if isinstance(why := self.open(name), Missing) else None
        try:
            require_support(self._handle)
        except Refusal as failure:
            return _reason(failure)
        return None

    def _has_mig(self) -> bool:
        with suppress(Refusal):
            return bool(call("nvmlDeviceGetMigMode", self._handle)[0])
        return False

    def _reader(self, name: str) -> Reader:
        handle, clock = self._handle, self._card.clock
        if name in METRIC_IDS:
            self._gpm = self._gpm or Gpm(handle, clock, self._cleanup)
            return partial(self._gpm.read, name)
        try:
            get = partial(first_answering(SOURCES[name], handle), handle)
        except Refusal as failure:
            if name not in LINK_FIELDS or not failure.why.unsupported:
                raise
            return LinkSum([partial(s, handle) for s in link_sources(handle, LINK_FIELDS[name])])
        if name == "nvml_energy":
            run = self._card.run
            return Energy(get, clock, lambda: run.has_ended if run else self._each_read_ends)
        if name == "nvml_busy_time":
            return BusyTime(get, clock)
        if name == "nvml_memory_peak":
            return Sampled(get, clock)
        if name.startswith("nvml_pcie_"):
            return PcieBytes(get, clock, pcie_rate(handle))
        return get

    def _read(self, reader: Reader) -> Reading:
        try:
            return reader()
        except Refusal as failure:
            why = _reason(failure)
        # A handle from before a reload of the driver may be refused with any error code.
        self._card.vouch_for(self._handle)
        return Missing(why.reason, why.remedy)  # it has answered before, and may again
