"""How fast a drive's counters can rise. A garbled page, or a log that catches up, is faster."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl import Event, Missing
from pmuctl_nvme._sysfs import Controller

_MOST_BYTES = 1e12
#: A controller may report the traffic of the drive's other port too.
_PORTS = 2
_SECONDS = {"s": 1, "minutes": 60, "hours": 3600}


class Limit(NamedTuple):
    #: In raw units a second.
    raw_rate: float
    #: Whether drives are known to update the counter late, even in a fresh log.
    may_jump: bool
    why: Missing


def limit_of(event: Event, controller: Controller) -> Limit | None:
    bound = event.state.bound
    if bound == "clock":
        why = Missing("it rose by more than the time that passed")
        return Limit(1 / _SECONDS[event.unit], True, why)
    if bound is None:
        return None
    if bound == "commands":
        return Limit(1e9, False, Missing("it rose by more than the 1e9 a second that is possible"))
    most, what = _MOST_BYTES, "is possible"
    if bound == "link":
        speed, width = controller.link("max_link_speed"), controller.link("max_link_width")
        # Emulated drives state a first-generation link, and are faster than that.
        if speed >= 8 and width:
            most, what = _PORTS * speed * 1e9 / 8 * width, "two such PCIe links can carry"
    why = Missing(f"it rose by more than the {most / 1e9:g} GB a second that {what}")
    return Limit(most / event.scale, False, why)
