"""A chip's identity, which must not depend on the order in which the kernel found devices."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pmuctl import drive_serial, read_text

_I2C_CLIENT = r"\d+-([0-9a-f]{4})"
# Names in a device's path that hold a number given in probe order. Each group is the stable part.
_UNSTABLE_NAMES = (
    r"(nvme|phy|host|ata|usb|card)\d+",
    _I2C_CLIENT,
    r"(?:target)?\d+(:\d+:\d+(?::\d+)?)",  # SCSI, after its host
    r"([0-9A-F]{4}:[0-9A-F]{4}:[0-9A-F]{4})\.[0-9A-F]{4,}",  # HID
    r"\d+-([\d.]+(?::\d+\.\d+)?)",  # USB port, after its bus
    r"(.+)\.\d+\.auto",
)
_NUMBERED = re.compile("|".join(_UNSTABLE_NAMES))


def stable_path(device: Path, sysfs: Path) -> list[str]:
    """The path to a device, without the numbers that change when it is found again."""
    parts = []
    for folder in (device, *device.parents):
        if folder == sysfs or not folder.name:
            break
        if folder.name.startswith("i2c-") and folder.name[4:].isdecimal():
            # One controller can have several buses; a multiplexer's are named after their parent.
            parts.append(re.sub(r"i2c-\d+", "i2c", read_text(folder / "name") or folder.name))
        elif match := _NUMBERED.fullmatch(folder.name):
            parts.append(_without_number(folder, match))
        else:
            parts.append(folder.name)
    return parts[::-1]


def _without_number(folder: Path, match: re.Match[str]) -> str:
    rest = match[match.lastindex or 0]
    # Siblings of these kinds differ only in the number, so a stable attribute replaces it.
    id_files = {"ata": f"ata_port/{folder.name}/port_no", "usb": "speed", "phy": "macaddress"}
    if rest not in id_files:
        return rest
    stable_id = read_text(folder / id_files[rest])
    return f"{rest}@{stable_id}" if stable_id else folder.name


def product_of(name: str, device: Path) -> tuple[dict[str, str], str]:
    """A device's model and serial, and an NVMe controller's id. No command goes to the device."""
    controller_id = ""
    if name == "nvme":
        controller = nvme_controller(device)
        model, serial = read_text(controller / "model"), read_text(controller / "serial")
        # A drive's controllers share its serial. A fabric gives a new id at each connection.
        local = read_text(controller / "transport") in (None, "pcie")
        controller_id = read_text(controller / ("cntlid" if local else "address")) or ""
    elif name == "drivetemp":
        model, serial = read_text(device / "model"), drive_serial(device)
    else:
        lines = (read_text(device / "uevent") or "").splitlines()
        hid = dict(line.split("=", 1) for line in lines if line.startswith("HID_") and "=" in line)
        model, serial = hid.get("HID_NAME"), hid.get("HID_UNIQ")
    labels = {key: text for key, text in (("model", model), ("serial", serial)) if text}
    return labels, controller_id


def nvme_controller(device: Path) -> Path:
    """On older kernels a chip's parent is the PCI function, with the controller below it."""
    return next(device.glob("nvme/nvme*"), device)


def folder_inode(folder: str | Path) -> int | None:
    """It changes when a device is removed and another gets its name. None if there is none."""
    try:
        return os.stat(folder).st_ino
    except OSError:
        return None
