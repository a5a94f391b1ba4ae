"""The events: one row for each field of a log page."""

# ruff: noqa: E501 - a row of the table stays on one line

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pmuctl import Event, Missing
from pmuctl_nvme._admin import number
from pmuctl_nvme._pages import ENDURANCE, ERRORS, FDP, SMART, ZONES, Page
from pmuctl_nvme._sysfs import Controller

#: Given the page, says why a field's marker value is no number, or None if this time it is one.
Doubt = Callable[[bytes, Controller], Missing | None]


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
    return {"marker": marker, "doubt": lambda data, controller: why}


_NO_TRAFFIC = Missing("the drive does not report its reads and writes", unsupported=True)
_NO_VOLUME = Missing("the drive does not report how much data it moves", unsupported=True)


def _traffic(page: slice, commands_at: int | None = None) -> dict[str, Any]:
    """0 stands for "not reported", but also for a drive that has yet to be read or written.

    Data units round up, so they are unreported if 0 beside a count of commands. The page's whole
    stretch of traffic counters is unreported if it is 0 although the kernel has used the drive.
    """

    def doubt(data: bytes, controller: Controller) -> Missing | None:
        if commands_at is not None and number(data, commands_at, 16):
            return _NO_VOLUME
        return _NO_TRAFFIC if not any(data[page]) and controller.has_moved_data() else None

    return {"marker": 0, "doubt": doubt}


_SMART_TRAFFIC, _GROUP_TRAFFIC = slice(32, 96), slice(48, 128)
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
_SMART_READ = _DATA_UNITS | _traffic(_SMART_TRAFFIC, commands_at=64)
_SMART_WRITTEN = _DATA_UNITS | _traffic(_SMART_TRAFFIC, commands_at=80)
_SMART_COMMANDS = _traffic(_SMART_TRAFFIC)
_GROUP_READ = _GIGABYTES | _traffic(_GROUP_TRAFFIC, commands_at=96)
_GROUP_WRITTEN = _GIGABYTES | _traffic(_GROUP_TRAFFIC, commands_at=112)
_GROUP_COMMANDS = _traffic(_GROUP_TRAFFIC)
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
        ("host_read_cmds", 96, 16, _GROUP_COMMANDS, "Read commands completed in the group"),
        ("host_write_cmds", 112, 16, _GROUP_COMMANDS, "Write commands completed in the group"),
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
