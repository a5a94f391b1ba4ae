"""What tells a chip from all others, whatever numbers the kernel hands out this time."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pmuctl import drive_serial, read_text

_I2C_CLIENT = r"\d+-([0-9a-f]{4})"
# Names in a device's path that hold a number given in order of arrival, and what is left without.
_ARRIVAL_NUMBERS = (
    r"(nvme|phy|host|ata|usb|card)\d+",
    _I2C_CLIENT,
    r"(?:target)?\d+(:\d+:\d+(?::\d+)?)",  # SCSI, after its host
    r"([0-9A-F]{4}:[0-9A-F]{4}:[0-9A-F]{4})\.[0-9A-F]{4,}",  # HID
    r"\d+-([\d.]+(?::\d+\.\d+)?)",  # USB port, after its bus
    r"(.+)\.\d+\.auto",
)
_NUMBERED = re.compile("|".join(_ARRIVAL_NUMBERS))


def place_of(device: Path, sysfs: Path) -> list[str]:
    """The path to a device, without the numbers that change when it is found again."""
    steps = []
    for folder in (device, *device.parents):
        if folder == sysfs or not folder.name:
            break
        if folder.name.startswith("i2c-") and folder.name[4:].isdecimal():
            # One controller can have several buses; a multiplexer's are named after their parent.
            steps.append(re.sub(r"i2c-\d+", "i2c", read_text(folder / "name") or folder.name))
        elif match := _NUMBERED.fullmatch(folder.name):
            steps.append(_without_number(folder, match))
        else:
            steps.append(folder.name)
    return steps[::-1]


def _without_number(folder: Path, match: re.Match[str]) -> str:
    rest = match[match.lastindex or 0]
    # These have siblings that only the number, or what it stands for, tells apart.
    tell = {"ata": f"ata_port/{folder.name}/port_no", "usb": "speed", "phy": "macaddress"}.get(rest)
    if tell is None:
        return rest
    lasting = read_text(folder / tell)
    return f"{rest}@{lasting}" if lasting else folder.name


def product_of(name: str, device: Path) -> tuple[dict[str, str], str]:
    """A device's model and serial, and what else sets it apart, from the kernel's own copies."""
    apart = ""
    if name == "nvme":
        controller = nvme_controller(device)
        model, serial = read_text(controller / "model"), read_text(controller / "serial")
        # A drive's controllers share its serial. A fabric gives a new id at each connection.
        local = read_text(controller / "transport") in (None, "pcie")
        apart = read_text(controller / ("cntlid" if local else "address")) or ""
    elif name == "drivetemp":
        model, serial = read_text(device / "model"), drive_serial(device)
    else:
        lines = (read_text(device / "uevent") or "").splitlines()
        hid = dict(line.split("=", 1) for line in lines if line.startswith("HID_") and "=" in line)
        model, serial = hid.get("HID_NAME"), hid.get("HID_UNIQ")
    return {key: text for key, text in (("model", model), ("serial", serial)) if text}, apart


def nvme_controller(device: Path) -> Path:
    """On older kernels a chip's parent is the PCI function, with the controller below it."""
    return next(device.glob("nvme/nvme*"), device)


def folder_mark(folder: str | Path) -> int | None:
    """A number that differs for a folder made anew under the same name; None if there is none."""
    try:
        return os.stat(folder).st_ino
    except OSError:
        return None
