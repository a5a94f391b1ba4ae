"""What a page's integers mean: their units, and which values of them are no count.

A form is the keywords of an `Event`, and of a `Field`.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, Literal, NamedTuple

from pmuctl import Missing
from pmuctl_nvme._admin import number
from pmuctl_nvme._pages import DATA_UNIT, Page
from pmuctl_nvme._sysfs import Controller
from pmuctl_nvme._vendor import AMAZON

Form = dict[str, Any]
#: Called when a field holds a sentinel, a value that may mean "not reported". Given the page, the
#: controller and the NSID, it says why the value is missing, or None if it is a real count.
SentinelCheck = Callable[[bytes, Controller, int], Missing | None]


def _is_a_count(*_: object) -> None:
    return None


class Field(NamedTuple):
    """An event's state: where its integer lies, and which value of it may not be a count."""

    page: Page
    offset: int
    size: int
    sentinels: Container[int] = ()
    check: SentinelCheck = _is_a_count
    #: The greatest raw value that a gauge can have.
    highest: int | None = None
    #: What limits a counter's rate.
    bound: Literal["link", "media", "commands", "clock"] | None = None
    #: Whether it is measured anew for each read, also in a log that is refreshed late.
    is_live: bool = False

    @property
    def config(self) -> int:
        return self.page.index << 24 | self.size << 16 | self.offset


def _never_a_number(sentinel: int, why: Missing) -> Form:
    return {"sentinels": (sentinel,), "check": lambda *_: why}


def unreported(sentinel: int, what: str) -> Form:
    """For a field in which `sentinel` means that the drive keeps no such figure."""
    return _never_a_number(sentinel, Missing(f"the drive reports no {what}", unsupported=True))


def invalid_if_all_ones(size: int) -> Form:
    return unreported(256**size - 1, "valid count, but all ones")


def stops_at(sentinel: int) -> Form:
    """For a counter that saturates: from then on its change would always look like 0."""
    return _never_a_number(sentinel, Missing(f"the drive's counter has stopped at {sentinel}"))


def _zero_unless(*checks: SentinelCheck) -> Form:
    def first(data: bytes, controller: Controller, nsid: int) -> Missing | None:
        for check in checks:
            if why := check(data, controller, nsid):
                return why
        return None

    return {"sentinels": (0,), "check": first}


_NO_TRAFFIC = Missing("the drive does not report its reads and writes", unsupported=True)
_NO_VOLUME = Missing("the drive does not report how much data it moves", unsupported=True)
_NO_RECORD = Missing("the drive's Intel SMART log has no such record", unsupported=True)
_NOT_A_VOLUME = Missing("instance storage has no volume limits", unsupported=True)


def _units(commands_at: int, enough: int) -> SentinelCheck:
    """0 data units means "not reported" only after `enough` commands to fill one."""
    return lambda data, *_: _NO_VOLUME if number(data, commands_at, 16) >= enough else None


def _traffic_absent(data: bytes, controller: Controller, nsid: int) -> Missing | None:
    """Virtual drives may leave out all four counters, and so look new although they are in use."""
    return _NO_TRAFFIC if not any(data[32:96]) and controller.has_moved_data(nsid) else None


def _record_absent(key: int) -> SentinelCheck:
    return lambda data, *_: None if data[key << 4] else _NO_RECORD


def record(key: int) -> Form:
    """For a field of the Intel log's record `key`, which a model may lack."""
    return _zero_unless(_record_absent(key))


def _no_nand_writes(data: bytes, *_: object) -> Missing | None:
    """Some models leave both of their write counters at 0 (nvme-cli issue 245)."""
    return None if number(data, 0xF45, 6) else _NO_VOLUME


def _small_estimate(data: bytes, *_: object) -> Missing:
    """OCP asks for bytes, but some drives give gigabytes, and nothing says which."""
    if stated := number(data, 176, 16):
        reason = (
            f"the drive's endurance estimate of {stated:,} cannot be in bytes, and may be in GB"
        )
        return Missing(reason, unsupported=True)
    return Missing("the drive reports no endurance estimate", unsupported=True)


def _instance_storage(data: bytes, *_: object) -> Missing | None:
    return None if number(data, 0, 4) == AMAZON.VOLUME_MAGIC else _NOT_A_VOLUME


COUNT: Form = {}
LEVEL: Form = {"kind": "gauge"}
BYTES: Form = {"unit": "B"}
HOST_BYTES = BYTES | {"bound": "link"}
MEDIA_BYTES = BYTES | {"bound": "media"}
COMMANDS: Form = {"bound": "commands"}
SIZE = BYTES | LEVEL
PERCENT = LEVEL | {"unit": "%"}
MICROSECONDS: Form = {"unit": "us"}
MINUTES: Form = {"unit": "minutes", "bound": "clock"}
HOURS: Form = {"unit": "hours", "bound": "clock"}
HEADLINE: Form = {"headline": True}
HARM: Form = {"warn_above": 0}

KELVINS: Form = {"unit": "'C", "offset": -273.15}
_MEASURED = LEVEL | KELVINS | {"is_live": True}
#: A temperature of so many kelvins or more is no measurement.
TOO_HOT = 2273
TEMPERATURE = _MEASURED | unreported(0, "temperature") | {"highest": TOO_HOT - 1}
SENSOR = _MEASURED | unreported(0, "such sensor") | {"highest": TOO_HOT - 1}
SPARE = PERCENT | {"highest": 100}
THROTTLE_COUNT = stops_at(0xFFFFFFFF)
THROTTLE_TIME = THROTTLE_COUNT | {"unit": "s", "bound": "clock"}
WATT_HOURS = {"unit": "J", "scale": 3600, "caveat": "in steps of 1 Wh"} | unreported(0, "energy")

_SPARE, _DEGRADED, _READ_ONLY = "low spare", "reliability degraded", "read-only"
WARNINGS = LEVEL | {
    "bit_names": (
        _SPARE,
        "temperature past a threshold",
        _DEGRADED,
        _READ_ONLY,
        "memory backup failed",
        "persistent memory read-only",
    )
}
GROUP_WARNINGS = LEVEL | {"bit_names": (_SPARE, "", _DEGRADED, _READ_ONLY)}

_DATA_UNITS = HOST_BYTES | {"scale": DATA_UNIT}
SMART_READ = _DATA_UNITS | _zero_unless(_units(commands_at=64, enough=1), _traffic_absent)
SMART_WRITTEN = _DATA_UNITS | _zero_unless(_units(commands_at=80, enough=1), _traffic_absent)
SMART_COMMANDS = COMMANDS | _zero_unless(_traffic_absent)

_GIGABYTES = MEDIA_BYTES | {"scale": 10**9, "caveat": "in steps of 1 GB"}
# SMART's units round up. QEMU rounds a group's down, so there it takes a gigabyte of sectors.
GROUP_READ = _GIGABYTES | _zero_unless(_units(commands_at=96, enough=10**9 // 512))
GROUP_WRITTEN = _GIGABYTES | _zero_unless(_units(commands_at=112, enough=10**9 // 512))
GROUP_ESTIMATE = SIZE | {"scale": 10**9} | unreported(0, "endurance estimate")
GROUP_CAPACITY = SIZE | unreported(0, "such capacity")

# It wraps to 1, yet has no `wraps_at`: a controller that starts counting again is far likelier
# than 2**64 errors, and would show as that many. Reading the log may discard its entries
# (smartmontools issue 242).
SEQUENCE = {"on_request": True} | _never_a_number(
    0, Missing("the error log is empty", "smart_num_err_log_entries counts errors from 0")
)
CHANGED_ZONES = (
    LEVEL
    | {"on_request": True}
    | _never_a_number(0xFFFF, Missing("more zones have changed than the drive can list"))
)

OCP_NORMALIZED = PERCENT | unreported(0xFFFF, "normalized count of bad blocks")
OCP_CAPACITOR = PERCENT | unreported(0xFFFF, "capacitor")
# No drive lasts for under 10 GB of writes, or for as many as 10**10 GB.
OCP_ESTIMATE = SIZE | {"sentinels": range(10**10), "check": _small_estimate}

_INTEL_UNITS = MEDIA_BYTES | {"scale": 32 << 20, "caveat": "in steps of 32 MiB"}
INTEL_NAND = _INTEL_UNITS | _zero_unless(_record_absent(0xF4), _no_nand_writes)
INTEL_HOST = _INTEL_UNITS | _zero_unless(_record_absent(0xF5), _no_nand_writes)

VOLUME_LIMIT = MICROSECONDS | _zero_unless(_instance_storage)
