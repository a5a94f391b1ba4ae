"""Decides which events of a batch are opened as one kernel group."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl import ResolvedEvent
from pmuctl_kernel_pe._generic import SOFTWARE, TRACEPOINT

# The kernel allows 2,045 members, but walks the whole group for each one that joins or leaves.
MOST_SHARED = 256


def plan(events: Sequence[ResolvedEvent], on_cpu: bool) -> list[list[int]]:
    """The positions of each group's members, leader first."""
    groups: dict[object, list[int]] = {}
    shared = 0
    for position, event in enumerate(events):
        key: object
        if event.group is not None:
            key = (event.group, _part(event, on_cpu))
        elif _never_waits(event):
            key = f"shared {shared // MOST_SHARED}"
            shared += 1
        else:
            key = position
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def _never_waits(event: ResolvedEvent) -> bool:
    """Such events always run, so sharing a group saves reads and changes no count."""
    modifiers = event.modifiers
    return event.type in (SOFTWARE, TRACEPOINT) and not (modifiers.pinned or modifiers.exclusive)


def _part(event: ResolvedEvent, on_cpu: bool) -> str | None:
    """A kernel group holds one hardware PMU, so a user's group may need several.

    A thread's software events stay out of a hybrid core's part: there they would count only while
    the thread ran on that kind of core.
    """
    source = event.pmu.state
    return event.pmu.name if source.is_uncore or (source.is_hybrid and not on_cpu) else None
