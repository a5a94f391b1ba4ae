"""What a disk's statistics depend on in the kernel."""

from __future__ import annotations

import os
import re
from functools import cached_property

from pmuctl import Host, read_text


class Kernel:
    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def is_32_bit(self) -> bool:
        # procfs comes first, since a 32-bit program on a 64-bit kernel may be told otherwise.
        name = read_text(f"{self.host.proc}/sys/kernel/arch") or os.uname().machine
        return "64" not in name and name not in ("s390x", "alpha")

    def is_before(self, major: int, minor: int) -> bool:
        """False if its version is unknown."""
        release = read_text(f"{self.host.proc}/sys/kernel/osrelease") or ""
        version = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", release)
        return version is not None and (int(version[1]), int(version[2])) < (major, minor)
