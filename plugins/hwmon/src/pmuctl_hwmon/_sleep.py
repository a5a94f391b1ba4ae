"""Which devices sleep, and how seldom they must be read to be able to. Nothing here wakes one."""

from __future__ import annotations

import os

from pmuctl import list_folder, read_text
from pmuctl_hwmon._chips import Chip

#: In seconds: the least time between reads that nobody asked for.
_SHORTEST_REST = 15.0
#: amdgpu's, for a device that does not state its own.
_USUAL_DELAY_MS = 5000
#: How often to see whether a hard disk is at work, and so spinning.
_DISK_LOOK = 30.0


def status_file(chip: Chip, *, unasked: bool) -> str | None:
    """The file that tells whether the device sleeps, if it is to be left unread then."""
    # Not I2C, SPI or on-chip sensors: they suspend between reads, and would never be read at all.
    if chip.is_gpu or (unasked and (chip.name == "drivetemp" or _bus(chip) in ("pci", "usb"))):
        return f"{chip.folder}/device/power/runtime_status"
    return None


def _bus(chip: Chip) -> str:
    try:
        return os.path.basename(os.readlink(f"{chip.folder}/device/subsystem"))
    except OSError:
        return ""


def is_asleep(chip: Chip) -> bool:
    path = status_file(chip, unasked=True)
    return bool(path and (read_text(path) or "").startswith("suspend"))


def autosuspend_rest(chip: Chip) -> float:
    """The seconds to leave between reads, each of which restarts the timer; 0 if there is none."""
    power = f"{chip.folder}/device/power"
    if read_text(f"{power}/control") == "on":
        return 0
    if read_text(f"{power}/runtime_status") in (None, "unsupported"):
        return 0
    try:
        delay = int(read_text(f"{power}/autosuspend_delay_ms") or "")
    except ValueError:
        delay = _USUAL_DELAY_MS
    return max(3 * min(delay, 2**31) / 1000, _SHORTEST_REST) if delay >= 0 else 0


def block_folder(chip: Chip) -> str | None:
    folder = f"{chip.folder}/device/block"
    return next((f"{folder}/{name}" for name in list_folder(folder)), None)


def may_spin_down(chip: Chip) -> bool:
    if chip.name != "drivetemp":
        return False
    block = block_folder(chip)
    return block is None or read_text(f"{block}/queue/rotational") != "0"


def unasked_every(chip: Chip) -> float | None:
    if may_spin_down(chip):
        return _DISK_LOOK
    return (autosuspend_rest(chip) or None) if chip.is_gpu or chip.name == "drivetemp" else None
