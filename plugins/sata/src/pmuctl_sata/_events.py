"""The events. An event's `state` is its name without the prefix, or an attribute's number."""

# ruff: noqa: E501 - a row of the table stays on one line

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pmuctl import Event, EventError, Metric, Missing, Term
from pmuctl_sata._disks import Disk

#: The bits of `sata_health_warning`.
FAILURE_PREDICTED, OTHER_WARNING = 1, 2

_GAUGE: dict[str, Any] = {"kind": "gauge"}
_BYTES = {"unit": "B"}
_CELSIUS = {"unit": "'C"} | _GAUGE
_WARNS = {"warn_above": 0}
_WARNINGS = {"bit_names": ("failure predicted", "other warning"), "headline": True} | _GAUGE

# Name, the only kind of disk that has it, what the number is, and its description.
# fmt: off
_ROWS: list[tuple[str, str, dict[str, Any], str]] = [
    ("health_warning", "", _WARNINGS, "The disk's own verdict on its health, a bit for each warning; 0 if it has none"),
    ("temperature", "", _CELSIUS | {"headline": "temp"}, "The disk's temperature"),
    ("temperature_limit", "", _CELSIUS, "The highest temperature at which the disk is meant to work"),
    ("percent_used", "", {"unit": "%", "headline": "wear"} | _GAUGE, "Share of a solid-state disk's rated life that is used; may pass 100, and stops at 255"),
    ("bytes_read", "", _BYTES | {"headline": "read"}, "Data read by hosts"),
    ("bytes_written", "", _BYTES | {"headline": "write"}, "Data written by hosts"),
    ("read_commands", "", {}, "Read commands from hosts"),
    ("write_commands", "", {}, "Write commands from hosts"),
    ("uncorrectable_errors", "", _WARNS, "Errors that the disk could not correct"),
    ("reallocated_sectors", "ATA", {}, "Logical sectors of a hard disk that were moved to spare ones"),
    ("pending_sectors", "ATA", _GAUGE | _WARNS, "Logical sectors of a hard disk that may have to be moved to spare ones"),
    ("crc_errors", "ATA", {}, "Checksum errors on the link, as from a bad cable"),
    ("power_on_hours", "", {"unit": "h", "step": 1}, "Time powered on"),
    ("power_cycles", "ATA", {}, "Times the disk was powered on"),
    ("start_stop_cycles", "SCSI", {}, "Times the spindle was started and stopped"),
    ("head_loads", "", {}, "Times the heads were loaded"),
    ("asleep", "", {"passive": True} | _GAUGE, "1 if the disk is in standby, stopped or suspended, and so is left unread; else 0"),
]
# fmt: on

_ATTRIBUTE = "sata_attribute_"
_ATTRIBUTE_NUMBERS = range(1, 256)
_ATTRIBUTE_CONFIG = 0x100
#: The seconds between reads that nobody asked for. An ATA disk stops its queue for each.
_HARD_DISK_REST, _SOLID_STATE_REST = 60.0, 10.0


def _on(disk: Disk | None, only: str) -> dict[str, Any]:
    """The fields of an event that depend on its disk."""
    if disk is None:
        return {}
    missing = disk.ruled_out
    if only and not missing and disk.is_ata != (only == "ATA"):
        missing = Missing(f"only {only} disks report it", unsupported=True)
    rest = _HARD_DISK_REST if disk.rotates else _SOLID_STATE_REST
    return {"missing": missing, "unasked_every": rest}


def standard_events(disk: Disk | None) -> list[Event]:
    return [
        Event(f"sata_{name}", config=n, description=text, state=name, **form, **_on(disk, only))
        for n, (name, only, form, text) in enumerate(_ROWS)
    ]


def written_metric(events: Sequence[Event]) -> Metric:
    (event,) = (each for each in events if each.name == "sata_bytes_written")
    return Metric(
        "sata_written",
        event.name,
        unit="B",
        description=event.description,
        adds_to="write_stack_host",
        missing=event.missing,
    )


def attribute_event(disk: Disk | None, number: int) -> Event:
    return Event(
        f"{_ATTRIBUTE}{number}",
        config=_ATTRIBUTE_CONFIG + number,
        kind="gauge",
        description="A SMART attribute's raw value, whose meaning and unit the maker chooses",
        state=number,
        **_on(disk, "ATA"),
    )


def attribute_by_name(disk: Disk | None, name: str) -> list[Event] | None:
    """None if the name is not meant for an attribute."""
    if not name.lower().startswith("sata_attr"):
        return None
    match = re.fullmatch(f"{_ATTRIBUTE}([0-9]{{1,3}})", name.lower())
    if not match or int(match[1]) not in _ATTRIBUTE_NUMBERS:
        raise EventError(
            f"a SMART attribute is named by its number, from 1 to 255, as in {_ATTRIBUTE}5",
            "'pmuctl read --plugin sata' shows all that a disk has",
        )
    return [attribute_event(disk, int(match[1]))]


def attribute_by_config(disk: Disk | None, terms: Sequence[Term]) -> Event | None:
    if len(terms) != 1 or terms[0].name not in ("config", "event"):
        return None
    config = terms[0].value
    if isinstance(config, int) and config - _ATTRIBUTE_CONFIG in _ATTRIBUTE_NUMBERS:
        return attribute_event(disk, config - _ATTRIBUTE_CONFIG)
    return None
