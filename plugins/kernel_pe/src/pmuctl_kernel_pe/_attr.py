"""struct perf_event_attr, as in include/uapi/linux/perf_event.h."""

from __future__ import annotations

import struct
import sys
from typing import NamedTuple

from pmuctl import Event, Modifiers
from pmuctl_kernel_pe._generic import SOFTWARE

# Bits of `flags`.
DISABLED = 1 << 0
INHERIT = 1 << 1
PINNED = 1 << 2
EXCLUSIVE = 1 << 3
EXCLUDE_USER = 1 << 4
EXCLUDE_KERNEL = 1 << 5
EXCLUDE_HV = 1 << 6
EXCLUDE_IDLE = 1 << 7
ENABLE_ON_EXEC = 1 << 12
PRECISE_SHIFT = 15
PRECISE = 3 << PRECISE_SHIFT
EXCLUDE_HOST = 1 << 19
EXCLUDE_GUEST = 1 << 20
AUX_OUTPUT = 1 << 31

USER_ONLY = EXCLUDE_KERNEL | EXCLUDE_HV
LEVELS = EXCLUDE_USER | USER_ONLY
EXCLUDES = LEVELS | EXCLUDE_IDLE | EXCLUDE_HOST | EXCLUDE_GUEST
LEADER_ONLY = PINNED | EXCLUSIVE

# `read_format`: the number of members, the times enabled and running, then each member's value.
GROUP_WITH_TIMES = 1 | 2 | 8

# The 144 bytes of PERF_ATTR_SIZE_VER9. An older kernel accepts them if what it lacks is zero.
_LAYOUT = struct.Struct("=II5QII2Q20xiQ12xI8x2Q")


class Attr(NamedTuple):
    """The fields in use, in the kernel's order. Vary one with `_replace`."""

    type: int
    config: int = 0
    sample_period: int = 0
    sample_type: int = 0
    read_format: int = 0
    flags: int = 0
    wakeup_events: int = 0
    bp_type: int = 0
    config1: int = 0
    config2: int = 0
    clockid: int = 0
    sample_regs_intr: int = 0
    aux_action: int = 0
    config3: int = 0
    config4: int = 0

    def having(self, flags: int, without: int = 0) -> Attr:
        return self._replace(flags=self.flags & ~without | flags)

    def pack(self) -> bytes:
        attr = self if sys.byteorder == "little" else self._replace(flags=_mirror(self.flags))
        return _LAYOUT.pack(attr.type, _LAYOUT.size, *attr[1:])


def _mirror(flags: int) -> int:
    """Big-endian compilers fill bit fields from the top; a wide field keeps its own order."""
    precise = (flags & PRECISE) >> PRECISE_SHIFT
    return int(f"{flags & ~PRECISE:064b}"[::-1], 2) | precise << (62 - PRECISE_SHIFT)


#: Counts nothing and needs the least privilege of any event.
DUMMY = Attr(SOFTWARE, 9, flags=USER_ONLY)


def attr_of(event: Event, modifiers: Modifiers = Modifiers()) -> Attr:  # noqa: B008 - a str
    """What to count. The caller adds when and how: inheritance, the read format, a period."""
    assert event.type is not None and event.config is not None
    return Attr(
        event.type,
        event.config,
        flags=PINNED * modifiers.pinned
        | EXCLUSIVE * modifiers.exclusive
        | EXCLUDE_USER * modifiers.exclude_user
        | EXCLUDE_KERNEL * modifiers.exclude_kernel
        | EXCLUDE_HV * modifiers.exclude_hv
        | EXCLUDE_IDLE * modifiers.exclude_idle
        | EXCLUDE_HOST * modifiers.exclude_host
        | EXCLUDE_GUEST * modifiers.exclude_guest
        | min(modifiers.precise_ip, 3) << PRECISE_SHIFT,
        bp_type=int(event.settings.get("bp_type", 0)),
        config1=event.config1,
        config2=event.config2,
        config3=event.config3,
        config4=int(event.settings.get("config4", 0)),
    )
