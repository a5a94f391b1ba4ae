"""Records where each CPU is, and later adds the rows of CPUs or cores up to wider places."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pmuctl._api.errors import TargetError, UsageError
from pmuctl._api.host import Host
from pmuctl._api.readings import Missing
from pmuctl._measure.accounts import joined_window
from pmuctl._measure.lag import worst
from pmuctl._measure.rows import BY_PLACE, CACHE_LEVELS, Row, Split
from pmuctl._measure.tick import IDLE, Tick
from pmuctl._measure.topology import place_finder
from pmuctl._record.reader import Record
from pmuctl._record.schema import Header, Joined, Remark, Setup


def _level_name(level: str, cache_level: int) -> str:
    return f"L{cache_level}" if cache_level and level == "cache" else level


def topology_of(host: Host, cpus: Sequence[int]) -> dict[str, str]:
    """A header's `topology`, less the levels that sysfs does not tell."""
    topology = {"cpu": " ".join(f"CPU{cpu}" for cpu in cpus)}
    for level in (*((name, 0) for name in BY_PLACE), *(("cache", n) for n in CACHE_LEVELS)):
        with contextlib.suppress(TargetError):
            place_of = place_finder(host, *level)
            topology[_level_name(*level)] = " ".join(place_of(cpu)[1] for cpu in cpus)
    return topology


class Regrouping:
    """Gives a recording's records as if it had been made with another split."""

    def __init__(self, header: Header, split: Split) -> None:
        self._header, self._split = header, split
        #: For each new row: the recorded rows that it adds up.
        self._members: list[list[int]] = []
        self._failures: dict[int, Missing] = {}
        #: Says so, once recorded assertions have been left out.
        self.notice: str | None = None
        # A recording's caches may be of another level.
        self._is_as_recorded = header.aggregation == split.aggregation != "cache"
        self._places = {} if self._is_as_recorded else self._wider_places()

    def _refusal(self, cause: str) -> UsageError:
        flag = self._split.flag
        finest = flag if self._split.aggregation == "thread" else "-a -A"
        return UsageError(f"this recording cannot give {flag}: {cause}", f"record with {finest}")

    def _wider_places(self) -> dict[str, set[str]]:
        """By the name of any place: the wanted places that its CPUs are in."""
        header, split = self._header, self._split
        if header.aggregation == "global":
            raise self._refusal("it has only sums")
        if "thread" in (header.aggregation, split.aggregation):
            raise self._refusal(f"it has a row for each {header.aggregation}")
        level = _level_name(split.aggregation, split.cache_level)
        if not (wanted := header.topology.get(level, "").split()):
            raise UsageError(f"this recording does not say which {level} each CPU is in")
        places: dict[str, set[str]] = {}
        for names in header.topology.values():
            for name, wider in zip(names.split(), wanted, strict=False):
                places.setdefault(name, set()).add(wider)
        return places

    def _moved(self, row: Row) -> Row:
        wider = self._places.get(row.place, set())
        if len(wider) != 1:
            raise self._refusal(f"it has only the sum for {row.place}")
        return row._replace(place=next(iter(wider)))

    def applied(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if self._is_as_recorded:
                yield record
            elif isinstance(record, Setup):
                yield self._setup(record)
            elif isinstance(record, Joined):
                yield self._joined(record)
            else:
                yield self._tick(record) if isinstance(record, Tick) else record

    def _setup(self, setup: Setup) -> Setup:
        rows = list(map(self._moved, setup.rows))
        self._members = self._grouped(setup.rows, rows)
        numbers = {old: new for new, members in enumerate(self._members) for old in members}
        remarks = [remark._replace(row=numbers[remark.row]) for remark in setup.remarks]
        self._failures = _failures(remarks)
        sums = []
        for members in self._members:
            if members[1:] and rows[members[0]].value_unit is not None:
                raise UsageError(f"the histograms of {rows[members[0]].name} cannot be regrouped")
            sums.append(rows[members[0]]._replace(counters=sum(rows[n].counters for n in members)))
        # The recorded assertions were about the rows as they were.
        rules = setup.rules if len(sums) == len(rows) else ()
        if setup.rules and not rules:
            self.notice = (
                "the recorded assertions were about other rows, and are not judged with "
                f"{self._split.flag}; give --assert"
            )
        return setup._replace(rows=sums, remarks=remarks, rules=rules)

    def _grouped(self, old: Sequence[Row], moved: Sequence[Row]) -> list[list[int]]:
        """In the order that `stat` has: by cgroup, by place, and then by event."""
        seen: Counter[object] = Counter()
        events: dict[object, int] = {}
        cgroups: dict[str, int] = {}
        groups: dict[tuple[Any, ...], list[int]] = {}
        for number, (row, new) in enumerate(zip(old, moved, strict=True)):
            same = row.name, row.event, row.pmu, row.filter, row.cgroup, row.hidden
            seen[same, row.place] += 1  # an event may have been given twice
            event = events.setdefault((same, seen[same, row.place]), len(events))
            is_in_turn = self._header.each_cgroup and row.cgroup
            turn = cgroups.setdefault(row.cgroup, len(cgroups)) if is_in_turn else 0
            place = *((len(n), n) for n in re.findall(r"\d+", new.place)), (0, new.place)
            order = (event, place) if self._split.aggregation == "cpu" else (place, event)
            groups.setdefault((turn, *order), []).append(number)
        return [groups[key] for key in sorted(groups)]

    def _joined(self, joined: Joined) -> Joined:
        """What joins a run is counted once, so it adds up with nothing."""
        numbers = {old: new for new, members in enumerate(self._members) for old in members}
        for old in joined.numbers:
            if numbers.setdefault(old, len(self._members)) == len(self._members):
                self._members.append([old])
            self._failures.pop(numbers[old], None)
        remarks = [remark._replace(row=numbers[remark.row]) for remark in joined.remarks]
        own = [numbers[old] for old in joined.numbers]
        return Joined(own, list(map(self._moved, joined.rows)), remarks)

    def _tick(self, tick: Tick) -> Tick:
        tick = tick._replace(windows=tick.windows or [tick.duration_ns] * len(tick.raws))
        first = tick.rearranged([members[0] for members in self._members])
        enabled, running, windows = map(list, (first.enabled, first.running, first.windows))
        raws, partial, lost = list(first.raws), dict(first.partial), dict(first.lost)
        slack, lags, floats = dict(first.slack), dict(first.lags), set(first.floats)
        for row, members in enumerate(self._members):
            if not members[1:]:
                continue
            partial.pop(row, None)
            if row in self._failures:  # the sum of the rest would be a wrong number
                raws[row], enabled[row], running[row] = self._failures[row], 0, 0
                continue
            given = [tick.raws[n] for n in members]
            counts = [raw for raw in given if isinstance(raw, (int, float))]
            gaps = [raw for raw in given if isinstance(raw, Missing) and raw != IDLE]
            raws[row] = sum(counts) if counts else next(iter(gaps), given[0])
            enabled[row] = sum(tick.enabled[n] for n in members)
            running[row] = sum(tick.running[n] for n in members)
            times = ((tick.windows[n], tick.slack.get(n, 0)) for n in members)
            windows[row], slack[row] = joined_window(times, tick.duration_ns)
            if counts and (flaws := gaps + [tick.partial[n] for n in members if n in tick.partial]):
                partial[row] = flaws[0]
            lost.update((row, tick.lost[n]) for n in members if n in tick.lost)
            if ages := [tick.lags[n] for n in members if n in tick.lags]:
                lags[row] = worst(ages)
            floats.update(row for n in members if n in tick.floats)
        slack = {row: off for row, off in slack.items() if off}
        marks: dict[str, Any] = {"partial": partial, "lost": lost, "lags": lags, "floats": floats}
        return first._replace(
            raws=raws, enabled=enabled, running=running, windows=windows, slack=slack, **marks
        )


def _failures(remarks: Iterable[Remark]) -> dict[int, Missing]:
    return {row: why for row, state, why in remarks if why and state == "hopeless"}
