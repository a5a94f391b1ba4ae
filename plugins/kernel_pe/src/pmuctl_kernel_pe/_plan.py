"""Decides which events are opened as one kernel group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pmuctl import ResolvedEvent
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import Attr, attr_of
from pmuctl_kernel_pe._generic import RAW, SOFTWARE, TRACEPOINT

# The kernel allows 2,045 members, but walks the whole group for each one that joins or leaves.
MOST_SHARED = 256
#: Intel's `slots`, and the events that are fractions of it, kept in one register.
SLOTS, _FRACTIONS = 0x400, range(0x8000, 0x8800, 0x100)
#: A bundle tries to join so many of the groups that have some of its events.
_MOST_TRIALS = 3

#: The positions in the batch of the events that one counter serves.
Counter = list[int]


class Planned(NamedTuple):
    #: The leader is first.
    counters: list[Counter]
    #: Whether it needs a `slots` to lead it, which nobody asked for.
    needs_slots: bool = False

    @property
    def positions(self) -> list[int]:
        return [position for counter in self.counters for position in counter]


def plan(
    events: Sequence[ResolvedEvent], on_cpu: bool, fits: Callable[[Planned], bool]
) -> list[Planned]:
    """`fits` says whether the hardware can count a group."""
    groups: dict[object, list[int]] = {}
    bundles: dict[object, list[int]] = {}
    shared = 0
    for position, event in enumerate(events):
        if event.group is not None:
            groups.setdefault((event.group, _part(event, on_cpu)), []).append(position)
        elif _needs_no_counter(event):
            groups.setdefault(f"shared {shared // MOST_SHARED}", []).append(position)
            shared += 1
        elif event.bundle is not None:
            bundles.setdefault((event.bundle, event.pmu.name), []).append(position)
        elif _uses_slots(event):
            bundles.setdefault((event.pmu.name, _levels(event)), []).append(position)
        else:
            groups[position] = [position]
    planned = [each for group in groups.values() for each in _as_written(events, group)]
    planned += _packed(events, list(bundles.values()), fits) if bundles else ()
    return sorted(planned, key=lambda group: min(group.positions))


def split(events: Sequence[ResolvedEvent], group: Planned) -> list[Planned]:
    """The smallest groups that still count: one for each counter, but `slots` keeps its own."""
    on_slots = [position for position in group.positions if _uses_slots(events[position])]
    alone = [Planned([each]) for each in group.counters if each[0] not in on_slots]
    return [*_by_levels(events, on_slots), *alone]


def _needs_no_counter(event: ResolvedEvent) -> bool:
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


def _uses_slots(event: ResolvedEvent) -> bool:
    if event.config != SLOTS and event.config not in _FRACTIONS:
        return False
    source = event.pmu.state
    return source.is_core and event.type in (RAW, source.type) and "slots" in source.event_files


def is_fraction(event: ResolvedEvent) -> bool:
    """Whether it counts only in a group that `slots` leads."""
    return event.config != SLOTS and _uses_slots(event)


def _levels(event: ResolvedEvent) -> int:
    """Its flags that exclude privilege levels."""
    return attr_of(event, event.modifiers).flags & _attr.EXCLUDES


def _counted(event: ResolvedEvent) -> tuple[Attr, str | None]:
    return attr_of(event, event.modifiers), event.filter


def _as_written(events: Sequence[ResolvedEvent], positions: list[int]) -> list[Planned]:
    on_slots = [position for position in positions if _uses_slots(events[position])]
    if not any(is_fraction(events[position]) for position in on_slots):
        return [Planned([[position] for position in positions])]
    first, *others = _by_levels(events, on_slots)
    rest = [[position] for position in positions if position not in on_slots]
    return [first._replace(counters=first.counters + rest), *others]


def _by_levels(events: Sequence[ResolvedEvent], on_slots: list[int]) -> list[Planned]:
    """The register obeys the exclusions of `slots`, whatever each fraction asks for."""
    alike: dict[int, list[int]] = {}
    for position in on_slots:
        alike.setdefault(_levels(events[position]), []).append(position)
    return [_sharing(events, positions) for positions in alike.values()]


def _sharing(events: Sequence[ResolvedEvent], positions: list[int]) -> Planned:
    """A group in which events that count the same share a counter, and `slots` leads."""
    counters: dict[object, Counter] = {}
    for position in positions:
        event = events[position]
        same = (event.config, _levels(event)) if _uses_slots(event) else _counted(event)
        counters.setdefault(same, []).append(position)
    firsts = [events[counter[0]] for counter in counters.values()]
    on_slots = {event.config for event in firsts if _uses_slots(event)}
    if not on_slots - {SLOTS}:
        return Planned(list(counters.values()))
    order = [(not _uses_slots(event), event.config != SLOTS) for event in firsts]
    ordered = [counter for _, counter in sorted(zip(order, counters.values(), strict=True))]
    return Planned(ordered, needs_slots=SLOTS not in on_slots)


def _packed(
    events: Sequence[ResolvedEvent], bundles: list[list[int]], fits: Callable[[Planned], bool]
) -> list[Planned]:
    """Each bundle is kept whole where it fits, and joins a group that it has events in common with.

    So bundles that overlap take no more counters than their events would alone, if those suffice.
    """
    groups: list[tuple[list[int], set[object]]] = []

    def place(positions: list[int], *, alone: bool) -> bool:
        own = {_counter_key(events[position]) for position in positions}
        overlapping = sorted(
            (g for g in groups if g[1] & own), key=lambda group: len(own - group[1])
        )
        for members, keys in overlapping[:_MOST_TRIALS]:
            wider = _sharing(events, members + positions)
            if levels_agree(members + positions) and (
                len(wider.counters) == len(_sharing(events, members).counters) or fits(wider)
            ):
                members += positions
                keys |= own
                return True
        whole = _sharing(events, positions)
        if alone or (levels_agree(positions) and (not whole.counters[1:] or fits(whole))):
            groups.append((list(positions), own))
            return True
        return False

    def levels_agree(positions: list[int]) -> bool:
        return len({_levels(events[p]) for p in positions if _uses_slots(events[p])}) < 2

    too_big = [b for b in sorted(bundles, key=len, reverse=True) if not place(b, alone=False)]
    for bundle in too_big:
        for part in split(events, _sharing(events, bundle)):
            place(part.positions, alone=True)
    return [_sharing(events, members) for members, _ in groups]


def _counter_key(event: ResolvedEvent) -> object:
    """Equal for events that can share a counter. `slots` and its fractions use the same one."""
    return event.pmu.name, _levels(event) if _uses_slots(event) else _counted(event)
