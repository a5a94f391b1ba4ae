"""What plugins need to name the devices that they find in sysfs."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pmuctl._api.host import read_text


def safe_name(text: str) -> str:
    """A driver's free text as part of an event's or PMU's name.

    ASCII letters become lower case, and digits and `_.+-` stay. Any other character becomes `_`.
    """
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", text).lower()


def drive_serial(folder: str | os.PathLike[str]) -> str | None:
    """The serial number in the sysfs folder of a SCSI device, NVMe controller or MMC card, or None.

    Give it a disk's `device`, not the disk: reading a virtio disk's own `serial` sends a command.
    """
    try:
        page = Path(folder, "vpd_pg80").read_bytes()
    except (OSError, ValueError):
        page = b""
    # SCSI's Unit Serial Number page is text after a header of four bytes.
    serial = page[4:].decode(errors="replace").strip(" \0")
    return serial or read_text(Path(folder, "serial")) or None
