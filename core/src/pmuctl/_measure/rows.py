"""A row of the results, what gets rows of its own, and how a name finds its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Scope
from pmuctl._api.readings import Missing
from pmuctl._perf import DURATION, GENERIC_EVENTS

Aggregation = Literal[
    "global", "cpu", "core", "cluster", "cache", "die", "socket", "node", "thread"
]
#: These list all events of one place together, as perf does; the others, all places of one event.
BY_PLACE = ("core", "cluster", "cache", "die", "socket", "node")


NO_CGROUP = "not limited to the cgroup"
ALL_CPUS = "of all measured CPUs together"


class Split(NamedTuple):
    """What gets rows of its own."""

    aggregation: Aggregation = "global"
    #: For `cache`. 0 is each CPU's last level.
    cache_level: int = 0
    #: Every event is counted in each of these.
    cgroups: Sequence[str] = ()

    @property
    def flag(self) -> str:
        level = f"=L{self.cache_level}" if self.cache_level else ""
        return "-A" if self.aggregation == "cpu" else f"--per-{self.aggregation}{level}"


UNSPLIT = Split()
CACHE_LEVELS = (1, 2, 3, 4)


class Row(NamedTuple):
    """All that is needed to show a row's values or compute with them."""

    name: str
    event: str
    pmu: str
    plugin: str = ""
    labels: Mapping[str, str] = {}
    unit: str = ""
    scale: float = 1
    offset: float = 0
    kind: str = "counter"
    scope: str = Scope.DEVICE.value
    #: The CPU, core or thread, when the results are split by those.
    place: str = ""
    #: How many counters add up to it; one that did not open is none.
    counters: int = 1
    cgroup: str = ""
    filter: str | None = None
    every: float | None = None
    expression_scale: float | None = None
    bit_names: Sequence[str] = ()
    caveat: str | None = None
    #: How many PMUs were merged into it.
    sources: int = 1
    #: The names by which it was asked for, in `-e` or in an expression.
    keys: Sequence[str] = ()
    #: Other names that mean it, where no row was asked for by them.
    aliases: Sequence[str] = ()
    #: Counted only for a metric that is shown in its place.
    hidden: bool = False
    #: As for an `Event`, with the default filled in.
    step: int = 0
    refresh: float | None = None
    #: Its PMU's.
    identity: str = ""
    #: What a metric rests on, where that varies.
    source: str | None = None
    #: Why it can never have a number.
    failure: Missing | None = None
    #: Why it counts less than was asked for.
    narrowed: Missing | None = None
    #: As for an `Event`.
    summary: str = "last"
    #: As for a `Pmu`.
    device: str = ""
    redundant: bool = False
    #: For a histogram, which is otherwise a counter of observations: the unit of their values.
    value_unit: str | None = None
    value_scale: float = 1
    #: Whether it is a counter that was 0 for as long as its source had not named it.
    from_zero: bool = False
    #: As for an `Event`.
    min_window: float | None = None
    #: Its own, or else its PMU's.
    subject: str = ""
    #: As for a `Pmu`.
    known_as: str = ""
    #: As for an `Event`.
    warn_above: float | None = None
    #: Whether it was asked for by itself, though an expression reads it too.
    asked: bool = False
    #: The PMUs of the kinds of core that it adds up, if it is of several.
    core_pmus: Sequence[str] = ()

    @property
    def public_kind(self) -> str:
        return self.kind if self.value_unit is None else "histogram"

    @property
    def is_pending(self) -> bool:
        return self.failure is not None and self.failure.pending

    @property
    def per_cpu(self) -> bool:
        return self.scope in ("each", "listed_cpus")

    @property
    def site(self) -> tuple[str, str] | None:
        """Its place and cgroup; None if it belongs to none, and so to all."""
        return (self.place, self.cgroup) if self.per_cpu or self.cgroup else None

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.place, self.name, self.cgroup)))

    @property
    def names_narrowing(self) -> bool:
        """Whether its name says how it was narrowed, as `cs:u` does."""
        return self.narrowed is not None and self.kind != "metric" and self.name not in self.keys

    @property
    def counts_tasks(self) -> bool:
        return (
            self.scope in ("each", "target") and self.kind == "counter" and self.event != DURATION
        )

    def too_short(self, window_ns: int) -> Missing | None:
        if self.min_window is None or window_ns >= self.min_window * 1e9:
            return None
        reason = f"the time is too short for its counter, which needs {self.min_window:g} s"
        return Missing(reason, "measure for longer")

    def with_caveat(self, caveat: str) -> Row:
        return self._replace(caveat="; ".join(filter(None, (self.caveat, caveat))))

    def is_narrowed_for(self, name: str) -> bool:
        """Whether it counts less than `name` means."""
        return self.narrowed is not None and not (self.names_narrowing and name == self.name)


class RowFinder:
    """A name means the rows that were asked for by it or, failing that, those that it may mean."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._by_key: dict[str, list[int]] = {}
        self._by_name: dict[str, list[int]] = {}
        self._by_alias: dict[str, list[int]] = {}
        for number, row in enumerate(rows):
            self._by_name.setdefault(row.name, []).append(number)
            for key in dict.fromkeys(row.keys):
                self._by_key.setdefault(key, []).append(number)
            for alias in {alias.lower() for alias in row.aliases}:
                self._by_alias.setdefault(alias, []).append(number)

    def find(self, name: str, pmu: str = "") -> list[int]:
        """For an expression: those of `pmu` alone, if it has any."""
        found = self._by_key.get(name) or self._by_alias.get(name.lower(), [])
        own = [number for number in found if self.rows[number].pmu == pmu]
        if not own and name.lower() in GENERIC_EVENTS and name not in self._by_key:
            return [number for number in found if self.rows[number].scope != "listed_cpus"]
        return own or found

    def find_shown(self, name: str) -> list[int]:
        """For a reader, to whom a row's own name also means a filtered row."""
        exact = sorted({*self._by_name.get(name, ()), *self._by_key.get(name, ())})
        for found in exact, self._by_alias.get(name.lower(), []):
            if shown := [number for number in found if not self.rows[number].hidden]:
                return shown
        return []


def default_step(unit: str, scale: float, *, per_cpu: bool) -> int:
    """Things are counted exactly. An amount, such as time or energy, is rounded to its raw unit."""
    return 0 if per_cpu or (unit in ("", "B") and scale == 1) else 1


def is_redundant(event: ResolvedEvent) -> bool:
    return event.pmu.redundant and not event.unique
