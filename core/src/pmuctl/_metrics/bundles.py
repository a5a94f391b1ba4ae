"""Marks the events that one expression reads, so that a PMU can count them at the same times.

An event is in one bundle. A further expression that reads it with other events gets a hidden copy.
Rows carry their bundle in keys such as `cycles #2`, so a recording binds as its run did.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from pmuctl._api.events import ResolvedEvent
from pmuctl._measure.rows import Row

#: No PMU counts more at once, so the copies for a larger bundle would be read in vain.
_MOST_MEMBERS = 24
_MARK = " #"

#: The names by which an expression reads each of its rows, by the index of the row's first event.
Read = dict[int, list[str]]


class Bundler:
    """Adds to `events` and to their `keys`."""

    def __init__(self, events: list[ResolvedEvent], keys: dict[int, list[str]]) -> None:
        #: The indexes of the copies.
        self.copies: set[int] = set()
        self._events, self._keys = events, keys
        #: By a bundle's rows: its number, and the row that stands for each in it.
        self._bundles: dict[frozenset[int], tuple[int, dict[int, int]]] = {}

    def add(self, read: Read) -> None:
        events = self._events
        rows = [index for index in read if _takes_turns(events[index])]
        pmus = [events[index].pmu for index in rows]
        rows = [index for index, pmu in zip(rows, pmus, strict=True) if pmus.count(pmu) > 1]
        if not rows or any(map(_is_placed, map(events.__getitem__, rows))):
            return
        if max(map(pmus.count, pmus)) > _MOST_MEMBERS:
            return
        if (members := frozenset(rows)) not in self._bundles:
            number = len(self._bundles) + 1
            self._bundles[members] = number, {index: self._enter(index, number) for index in rows}
        number, own = self._bundles[members]
        for index in rows:
            keys = self._keys.setdefault(own[index], [])
            keys += [key for name in read[index] if (key := f"{name}{_MARK}{number}") not in keys]

    def _enter(self, index: int, bundle: int) -> int:
        events, first = self._events, self._events[index]
        end = index + 1
        while first.merge is not None and end < len(events) and events[end].merge == first.merge:
            end += 1
        if first.bundle is None:
            events[index:end] = [attrs.evolve(event, bundle=bundle) for event in events[index:end]]
            return index
        copy = len(events)
        merge = None if first.merge is None else -copy
        label = f"{first.label}{_MARK}{bundle}"
        events += [
            attrs.evolve(e, bundle=bundle, merge=merge, label=label) for e in events[index:end]
        ]
        self.copies.add(copy)
        return copy


def _takes_turns(event: ResolvedEvent) -> bool:
    is_hardware = event.pmu.scope.per_cpu and event.category not in ("sw", "tracepoint")
    return is_hardware and event.kind == "counter" and event.missing is None


def _is_placed(event: ResolvedEvent) -> bool:
    """The user's own grouping wins."""
    return event.group is not None or event.modifiers.pinned or event.modifiers.exclusive


class Bundles:
    """Which rows to read for a set of names."""

    def __init__(self, rows: Sequence[Row]) -> None:
        #: By bundle, name and the PMU of its row.
        self._rows: dict[str, dict[str, dict[tuple[object, ...], int]]] = {}
        self._all = rows
        for number, row in enumerate(rows):
            for name, mark, bundle in (key.rpartition(_MARK) for key in row.keys):
                if mark:
                    self._rows.setdefault(bundle, {}).setdefault(name, {})[_site(row)] = number

    def together(self, found: Iterable[tuple[str, list[int]]]) -> list[list[int]]:
        """The rows that were found for each name, or the smallest bundle's that has them all."""
        found = list(found)
        bundles = list(self._rows.values())
        wanted = {
            (name, site)
            for name, numbers in (found if bundles else ())
            for site in (_site(self._all[number]) for number in numbers)
            if any(site in bundle.get(name, ()) for bundle in bundles)
        }
        whole = [b for b in bundles if all(site in b.get(name, ()) for name, site in wanted)]
        chosen = min(whole, key=len) if whole and wanted else {}
        return [
            [chosen.get(name, {}).get(_site(self._all[number]), number) for number in numbers]
            for name, numbers in found
        ]


def _site(row: Row) -> tuple[object, ...]:
    return row.pmu, row.event, row.place, row.cgroup
