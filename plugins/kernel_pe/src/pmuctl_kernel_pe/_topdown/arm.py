"""Top-down on Arm's cores, after the architecture's events and each core's telemetry guide."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pmuctl_kernel_pe._topdown.shares import (
    Formulas,
    event,
    lacking,
    less,
    part_of,
    second_level,
    sysfs_event,
)

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

EVENTS = ("stall_slot", "stall_slot_frontend", "stall_slot_backend", "op_retired", "op_spec")

# Cores by implementer and part number.
_V1, _N2, _V2 = (0x41, 0xD40), (0x41, 0xD49), (0x41, 0xD4F)
_COBALT = (0x6D, 0xD49)  # an N2
#: The cycles of each mispredicted branch that show as stalls of the front and of the back end.
_RECOVERY = {_V1: (4, 0), _N2: (1, 3), _COBALT: (1, 3), _V2: (1, 3)}
#: These count the cycles that they sleep, as stalls of the back end or of the front end.
_SLEEP_IN_BACK, _SLEEP_IN_FRONT = [(0x41, 0xD8B)], [(0x41, 0xD8C), (0x41, 0xD90)]
_SLEEP_EVENT = 0x225
#: These count their pipeline flushes, and why each end stalls.
_WITH_CAUSES = [(0x41, part) for part in (0xD83, 0xD84, 0xD8A, 0xD8E)]
_WITH_CAUSES += _SLEEP_IN_BACK + _SLEEP_IN_FRONT

_NO_CAUSES = lacking("this core does not count why it stalls, which the second level needs")


def core(source: Source, width: int, midr: int) -> Formulas:
    own, coded = partial(sysfs_event, source.name), partial(event, source.name)
    part, revision = (midr >> 24 & 0xFF, midr >> 4 & 0xFFF), midr & 0xF0000F
    stalled, front, back, retired, issued = map(own, EVENTS)
    cycles = coded("cycles", event=0x11)
    #: Cycles that show as the front end's and the back end's, and belong to bad speculation.
    from_front = from_back = "0"
    if part in _RECOVERY:
        misses = coded("branch_misses", event=0x10)
        from_front, from_back = (f"{each} * {misses}" for each in _RECOVERY[part])
    elif part in _WITH_CAUSES:
        from_front = coded("flush_cycles", event=0x8162)
    if part in (_N2, _COBALT) and revision < 3:  # an erratum: one stall too many in each cycle
        stalled, front = f"({stalled} - {cycles})", f"({front} - {cycles})"
    if part in _SLEEP_IN_BACK + _SLEEP_IN_FRONT:
        asleep = coded("sleep_cycles", event=_SLEEP_EVENT)
        cycles, stalled = f"({cycles} - {asleep})", f"({stalled} - {width} * {asleep})"
        if part in _SLEEP_IN_BACK:
            back = f"({back} - {width} * {asleep})"
        else:
            front, from_front = f"({front} - {width} * {asleep})", f"({from_front} - {asleep})"

    slots = f"({width} * {cycles})"
    used, kept = less("1", f"{stalled} / {slots}"), f"min({retired} / {issued}, 1)"
    shares = {
        "retiring": f"{used} * {kept}",
        "bad_speculation": f"{used} * (1 - {kept}) + ({from_front} + {from_back}) / {cycles}",
        "frontend_bound": less(f"{front} / {slots}", f"{from_front} / {cycles}"),
        "backend_bound": less(f"{back} / {slots}", f"{from_back} / {cycles}"),
    }
    if part not in _WITH_CAUSES:
        return Formulas(shares, _NO_CAUSES)
    fetching = coded("frontend_memory_cycles", event=0x8158), coded("frontend_cycles", event=0x23)
    loading = coded("backend_memory_cycles", event=0x8164), coded("backend_cycles", event=0x24)
    parts = second_level(
        fetch_latency=part_of("topdown_frontend_bound", *fetching),
        memory_bound=part_of("topdown_backend_bound", *loading),
    )
    return Formulas(shares | parts)
