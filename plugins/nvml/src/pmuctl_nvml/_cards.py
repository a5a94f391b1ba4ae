"""Finds the cards, and finds each again by its UUID."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from pmuctl import DeviceLost, Host, Missing, Pmu, safe_name
from pmuctl_nvml._library import (
    DRIVER_NOT_LOADED,
    FUNCTION_NOT_FOUND,
    NO_PERMISSION,
    NVML,
    Refusal,
    call,
    text,
)

if TYPE_CHECKING:
    from pmuctl import Run

_MOST_CARDS = 256
_UUID = re.compile("GPU-[0-9A-Za-z-]+")
_NO_CARDS = Missing("NVIDIA's driver shows no GPU here")
_GONE = Missing("the driver no longer shows a GPU with this UUID")


class Card:
    """A PMU's state. It has no handle, as those last only until NVML is shut down."""

    def __init__(self, host: Host, index: int, uuid: str, failure: Missing | None = None) -> None:
        self.clock = host.clock
        #: Why nothing can be read.
        self.failure = failure
        #: The latest run of `stat` that counts it.
        self.run: Run | None = None
        self.release = NVML.keep()
        self._index, self._uuid = index, uuid

    def note_run(self, run: Run) -> None:
        self.run = run

    def handle(self) -> object:
        """Raises `Refusal` or `DeviceLost`."""
        why = _GONE
        try:
            if self._is_mine(handle := _handle(self._index)):
                return handle
        except Refusal as failure:
            why = why if failure.why.unsupported else failure.why
        for index in _indexes() if self._uuid else ():
            with suppress(Refusal):
                if self._is_mine(handle := _handle(index)):
                    return handle
        raise lost(why)

    def _is_mine(self, handle: object) -> bool:
        return not self._uuid or text("nvmlDeviceGetUUID", handle) == self._uuid

    def vouch_for(self, handle: object) -> None:
        """Raises `DeviceLost` unless the handle is still this card's."""
        try:
            why = None if self._is_mine(handle) else _GONE
        except Refusal as failure:
            why = failure.why
        if why:
            raise lost(why)


def lost(why: Missing) -> DeviceLost:
    NVML.is_stale = True
    return DeviceLost(why.reason, why.remedy)


def card_pmus(host: Host) -> list[Pmu]:
    """What may be a card but cannot be read is present, so that no sum leaves it out."""
    try:
        with NVML.in_use(to_discover=True):
            driver = ""
            with suppress(Refusal):
                driver = text("nvmlSystemGetDriverVersion")
            pmus = [_card_pmu(host, index, driver) for index in _indexes()]
    except Refusal as failure:
        if failure.code == DRIVER_NOT_LOADED:
            return [Pmu("nvml", absent=failure.why, may_block=False)]
        return [Pmu("nvml", state=Card(host, 0, "", _passing(failure.why)))]
    return pmus or [Pmu("nvml", absent=_NO_CARDS, may_block=False)]


def _passing(why: Missing) -> Missing:
    """Without `unsupported`, since it is unknown whether the card has the events."""
    return Missing(why.reason, why.remedy)


def _handle(index: int) -> object:
    return call("nvmlDeviceGetHandleByIndex", index)


def _indexes() -> list[int]:
    try:
        return list(range(min(call("nvmlDeviceGetCount"), _MOST_CARDS)))
    except Refusal as failure:
        if failure.code != FUNCTION_NOT_FOUND:
            raise
    return list(_uncounted_indexes())


def _uncounted_indexes() -> Iterator[int]:
    for index in range(_MOST_CARDS):
        try:
            _handle(index)
        except Refusal as failure:
            if not (failure.means_lost or failure.code == NO_PERMISSION):
                return
        yield index


def _card_pmu(host: Host, index: int, driver: str) -> Pmu:
    name, known_as = f"nvml{index}", f"GPU {index}"
    try:
        handle = _handle(index)
        uuid, model = text("nvmlDeviceGetUUID", handle), text("nvmlDeviceGetName", handle)
    except Refusal as failure:
        NVML.is_stale |= failure.means_lost
        state = Card(host, index, "", _passing(failure.why))
        return Pmu(
            name, aliases=("nvml",), index=index, known_as=known_as, subject="gpu", state=state
        )
    address, card = _pci_address(handle), Card(host, index, uuid)
    labels = {"model": model, "uuid": uuid, "pci": address, "driver": driver}
    spellings = (uuid, safe_name(uuid)) if _UUID.fullmatch(uuid) else ()
    return Pmu(
        name,
        aliases=("nvml", *spellings),
        index=index,
        identity=uuid or address or name,
        labels={key: value for key, value in labels.items() if value},
        device=address and f"pci:{address}",
        known_as=known_as,
        subject="gpu",
        prepare=card.note_run,
        state=card,
    )


def _pci_address(handle: object) -> str:
    """As sysfs spells it. NVML's `busId` has capitals, and eight digits for the domain."""
    try:
        info = call("nvmlDeviceGetPciInfo", handle)
        bus_id = info.busId.decode() if isinstance(info.busId, bytes) else info.busId
    except (Refusal, UnicodeDecodeError):
        return ""
    match = re.fullmatch(r"([0-9a-f]+):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", bus_id.lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else ""
