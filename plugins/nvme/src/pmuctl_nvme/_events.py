"""The events: one row for each field of a log page."""

# ruff: noqa: E501 - a row of the table stays on one line

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pmuctl import Event, Missing
from pmuctl_nvme._admin import number
from pmuctl_nvme._pages import ENDURANCE, ERRORS, FDP, SMART, ZONES, Page
from pmuctl_nvme._sysfs import Controller

#: Given the page and whose it is (controller and NSID), says why a field's marker value is no
#: number, or None if this time it is one.
Doubt = Callable[[bytes, Controller, int], Missing | None]


class Field(NamedTuple):
    """An event's state: where its integer lies, and which value of it may not be a count."""

    page: Page
    offset: int
    size: int
    marker: int | None = None
    doubt: Doubt | None = None

    @property
    def config(self) -> int:
        return self.page.index << 24 | self.size << 16 | self.offset


def _never_a_number(marker: int, why: Missing) -> dict[str, Any]:
    return {"marker": marker, "doubt": lambda *_: why}


_NO_TRAFFIC = Missing("the drive does not report its reads and writes", unsupported=True)
_NO_VOLUME = Missing("the drive does not report how much data it moves", unsupported=True)


def _units(commands_at: int, enough: int) -> Doubt:
    """0 data units means "not reported" only after `enough` commands to fill one."""
    return lambda data, *_: _NO_VOLUME if number(data, commands_at, 16) >= enough else None


def _smart_traffic(data: bytes, controller: Controller, nsid: int) -> Missing | None:
    """Virtual drives may leave out all four counters, and so look new although they are in use."""
    return _NO_TRAFFIC if not any(data[32:96]) and controller.has_moved_data(nsid) else None


def _zero_unless(*doubts: Doubt) -> dict[str, Any]:
    def first(data: bytes, controller: Controller, nsid: int) -> Missing | None:
        for doubt in doubts:
            if why := doubt(data, controller, nsid):
                return why
        return None

    return {"marker": 0, "doubt": first}


_DATA_UNITS = {"unit": "B", "scale": 512_000}  # whatever the block size
_GIGABYTES = {"unit": "B", "scale": 10**9, "caveat": "in steps of 1 GB"}

_COUNT: dict[str, Any] = {}
_BYTES = {"unit": "B"}
_MINUTES = {"unit": "minutes"}
_HOURS = {"unit": "hours"}
_PERCENT = {"unit": "%", "kind": "gauge"}
_KELVIN = {"unit": "'C", "kind": "gauge", "offset": -273.15} | _never_a_number(
    0, Missing("the drive reports no temperature", unsupported=True)
)
_SMART_READ = _DATA_UNITS | _zero_unless(_units(commands_at=64, enough=1), _smart_traffic)
_SMART_WRITTEN = _DATA_UNITS | _zero_unless(_units(commands_at=80, enough=1), _smart_traffic)
_SMART_COMMANDS = _zero_unless(_smart_traffic)
# SMART's units round up. QEMU rounds a group's down, so there it takes a gigabyte of sectors.
_GROUP_READ = _GIGABYTES | _zero_unless(_units(commands_at=96, enough=10**9 // 512))
_GROUP_WRITTEN = _GIGABYTES | _zero_unless(_units(commands_at=112, enough=10**9 // 512))
# It wraps to 1, yet has no `wraps_at`: a controller that starts counting again is far likelier
# than 2**64 errors, and would show as that many.
_SEQUENCE = _never_a_number(
    0, Missing("the error log is empty", "smart_num_err_log_entries counts errors from 0")
)
_ZONES = {"kind": "gauge"} | _never_a_number(
    0xFFFF, Missing("more zones have changed than the drive can list")
)

# Name, offset, size, what the number is, and its description. The layouts are those of the NVMe
# base and Zoned Namespace specifications.
# fmt: off
_ROWS: dict[Page, list[tuple[str, int, int, dict[str, Any], str]]] = {
    SMART: [
        ("data_units_read", 32, 16, _SMART_READ, "Data read by hosts, in steps of 512,000 B"),
        ("data_units_written", 48, 16, _SMART_WRITTEN, "Data written by hosts, in steps of 512,000 B"),
        ("host_read_commands", 64, 16, _SMART_COMMANDS, "Read commands completed"),
        ("host_write_commands", 80, 16, _SMART_COMMANDS, "Write commands completed"),
        ("ctrl_busy_time", 96, 16, _MINUTES, "Time with I/O commands outstanding"),
        ("power_cycles", 112, 16, _COUNT, "Times the drive was powered on"),
        ("power_on_hours", 128, 16, _HOURS, "Time powered on; may leave out low-power states"),
        ("unsafe_shutdowns", 144, 16, _COUNT, "Times power was lost without warning"),
        ("media_errors", 160, 16, _COUNT, "Data integrity errors that the drive could not correct"),
        ("num_err_log_entries", 176, 16, _COUNT, "Errors logged, rejected commands included"),
        ("warning_temp_time", 192, 4, _MINUTES, "Time between the warning and critical temperatures"),
        ("crit_comp_time", 196, 4, _MINUTES, "Time at or above the critical temperature"),
        ("temperature", 1, 2, _KELVIN, "The drive's composite temperature"),
    ],
    ENDURANCE: [
        ("percent_used", 5, 1, _PERCENT, "Share of the group's rated life that is used; may pass 100"),
        ("data_units_read", 48, 16, _GROUP_READ, "Data read from the group by hosts"),
        ("data_units_written", 64, 16, _GROUP_WRITTEN, "Data written to the group by hosts"),
        ("media_units_written", 80, 16, _GROUP_WRITTEN, "Data written to the group's media, by hosts and the drive"),
        ("host_read_cmds", 96, 16, _COUNT, "Read commands completed in the group"),
        ("host_write_cmds", 112, 16, _COUNT, "Write commands completed in the group"),
        ("num_err_info_log_entries", 144, 16, _COUNT, "Errors logged for the group"),
    ],
    FDP: [
        ("hbmw", 0, 16, _BYTES, "Data and metadata written by hosts"),
        ("mbmw", 16, 16, _BYTES, "Data and metadata written to the media, by hosts and the drive"),
        ("mbe", 32, 16, _BYTES, "Media erased"),
    ],
    ERRORS: [
        ("count", 0, 8, _SEQUENCE, "Sequence number of the newest entry in the error log"),
    ],
    ZONES: [
        ("nrzid", 0, 2, _ZONES, "Zones that the drive has changed since the list was last cleared"),
    ],
}
# fmt: on


def _event(page: Page, name: str, offset: int, size: int, form: dict[str, Any], text: str) -> Event:
    shown = dict(form)
    field = Field(page, offset, size, shown.pop("marker", None), shown.pop("doubt", None))
    return Event(
        f"{page.prefix}_{name}", config=field.config, description=text, state=field, **shown
    )


EVENTS = tuple(_event(page, *row) for page, rows in _ROWS.items() for row in rows)
