"""Turns an event string into resolved events, each with the name of its row."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any, NamedTuple

import attrs

from pmuctl._api.errors import EventError, PmuctlError
from pmuctl._api.events import Event, ResolvedEvent, Term
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._parse.durations import parse_duration
from pmuctl._parse.events import EventSpec, GroupSpec, format_terms, parse_events
from pmuctl._plugins.entries import is_glob
from pmuctl._resolve import modifiers
from pmuctl._resolve.lookup import Lookup
from pmuctl._resolve.search import Match, Search, is_kind_of_core

_EVENT_FIELDS = tuple(field.name for field in attrs.fields(Event))
_numbers = itertools.count()  # for groups and merges, which must differ between strings


def event_fields(pmu: Pmu, event: Event) -> dict[str, Any]:
    """The event's fields, with what it leaves to its PMU filled in."""
    fields = {name: getattr(event, name) for name in _EVENT_FIELDS}
    if pmu.absent is not None:
        fields["missing"] = pmu.absent
    if event.type is None:
        fields["type"] = pmu.type
    return fields


def resolve_text(
    search: Search, text: str, *, merge: bool, first: Pmu | None = None
) -> list[ResolvedEvent]:
    """The events of `text`. Names that `first` knows are looked up there alone."""
    resolved = []
    for item in parse_events(text):
        group = item if isinstance(item, GroupSpec) else None
        number = next(_numbers) if group else None
        leads = True
        for spec in item.members if isinstance(item, GroupSpec) else (item,):
            try:
                written = _Written(spec, text, group.modifiers if group else "")
                matches = search.matches(written.spec, first)
                placed = _place(matches, merge=merge, cores=search.merges_cores)
                events = written.resolve(placed, number, leads)
            except EventError as error:
                error.text = text
                if error.position is None:
                    error.position = spec.start
                raise
            # A device cannot lead a kernel group, so the first kernel event does.
            leads = leads and not any(event.pmu.scope.per_cpu for event in events)
            resolved += events
    return resolved


def resolve_listed(lookup: Lookup, pmu: Pmu, listed: Event) -> ResolvedEvent:
    """A listed event that a command chose by itself, named `pmu/name/`."""
    label = f"{pmu.name}/{listed.name}/"
    try:
        event = listed if listed.missing else lookup.configure(pmu, listed, ())
    except PmuctlError as error:
        event = attrs.evolve(listed, missing=Missing(error.reason, error.remedy))
    fields = event_fields(pmu, event)
    origin = listed.name, ()
    return as_unasked(
        ResolvedEvent(**fields, pmu=pmu, label=label, text=label, origin=origin, every=pmu.every)
    )


def own_cgroup(event: ResolvedEvent) -> str | None:
    """That of `-G`, if its PMU can count in one."""
    heeds = event.pmu.scope is Scope.EACH or event.pmu.counts_cgroups
    return event.cgroup if heeds else None


def merges_cores(event: ResolvedEvent) -> bool:
    """Whether it is one kind of core's part of a row."""
    return event.merge is not None and is_kind_of_core(event.pmu)


def as_unasked(event: ResolvedEvent) -> ResolvedEvent:
    return attrs.evolve(event, unasked=True, every=event.every or event.unasked_every)


def counted(event: ResolvedEvent) -> object:
    """Equal for events of one device that count the same thing."""
    on_cpus = (event.pmu.name, event.type) if event.pmu.scope.per_cpu else None
    configs = event.config, event.config1, event.config2, event.config3
    where = event.cpus, event.modifiers, event.filter, event.cgroup
    return on_cpus, event.name, *configs, *event.settings.items(), *where


def given_name(event: ResolvedEvent) -> str | None:
    """The event's `name=`, unless a glob made it the name of several."""
    if "name=" not in event.text or "name=" in event.label:
        return None
    spec = parse_events(event.text)[0]
    terms = spec.terms or () if isinstance(spec, EventSpec) else ()
    return next((str(term.value) for term in terms if term.name == "name"), None)


class _Placed(NamedTuple):
    """A match, the number of the row that it adds to, and the PMU to name that row after."""

    match: Match
    merge: int | None
    owner: str


class _Written:
    """One written event, less the terms that the core keeps for itself."""

    def __init__(self, spec: EventSpec, text: str, group_modifiers: str) -> None:
        self.typed = text[spec.start : spec.end]
        self.group_modifiers = group_modifiers
        self.name: str | None = None
        self.every: float | None = None
        if spec.terms is not None:
            spec = spec._replace(terms=tuple(term for term in spec.terms if not self._keep(term)))
        self.spec = spec

    def _keep(self, term: Term) -> bool:
        if term.name == "name":
            if not isinstance(term.value, str):
                raise EventError("name= needs a name, not a number", position=term.position)
            self.name = term.value
        elif term.name == "every":
            try:
                self.every = parse_duration("" if term.bare else str(term.value), "ms")
            except ValueError as error:
                raise EventError(f"every=: {error}", position=term.position) from None
        else:
            return False
        return True

    def resolve(self, placed: list[_Placed], group: int | None, leads: bool) -> list[ResolvedEvent]:
        apart = len({owner for _, _, owner in placed}) > 1
        per_pmu = Counter(match.pmu for match, _, _ in placed)
        events = []
        for match, merged, owner in placed:
            pmu = match.pmu
            several = per_pmu[pmu] > 1 or is_glob(match.asked or "")
            is_total = merged is not None and is_kind_of_core(pmu)
            own = match.event.name if several else match.asked
            events.append(
                ResolvedEvent(
                    **event_fields(pmu, match.event),
                    pmu=pmu,
                    label=self._label(match, owner, several, apart and not is_total, is_total),
                    text=self.typed,
                    modifiers=modifiers.combine(
                        pmu, self.spec.modifiers, self.group_modifiers, leads=leads
                    ),
                    group=group,
                    every=(pmu.every if self.every is None else self.every) or None,
                    merge=merged,
                    origin=(own, match.terms),
                )
            )
        return events

    def _label(self, match: Match, owner: str, several: bool, apart: bool, is_total: bool) -> str:
        pmu, event, asked = match.pmu, match.event, match.asked
        # A server's own names say whose they are.
        real_device = pmu.scope is Scope.DEVICE and not (pmu.absent or pmu.news)
        some_cores = pmu.scope is Scope.EACH and pmu.cpus is not None and ":" not in (asked or "")
        with_pmu = apart or ((real_device or some_cores) and not (match.pmu_named or is_total))
        if self.name is not None:
            name = f"{event.name},name={self.name}" if several else self.name
            return f"{owner}/{name}/" if apart or several else name
        if not with_pmu and not several:
            # perf prints mem:ADDR/LEN without the length and what follows.
            shortened = ":" in event.name and self.typed.startswith(f"{event.name}/")
            return event.name if shortened and "/" in self.spec.name else self.typed

        spellings = {known.lower(): known for known in (*event.aliases, event.name)}
        name = event.name if several else spellings.get((asked or "").lower(), asked or "")
        terms = format_terms(match.terms)
        if with_pmu or asked != self.spec.name:
            owner = owner if with_pmu else self.spec.name
            return f"{owner}/{','.join(filter(None, (name, terms)))}/{self.spec.modifiers}"
        return str(EventSpec(name, match.terms or None, self.spec.modifiers))


def _place(matches: list[Match], *, merge: bool, cores: bool) -> list[_Placed]:
    """Brings together the matches that add up to one row, and numbers those rows."""
    if not (merge or cores):
        return [_Placed(match, None, match.pmu.name) for match in matches]
    families = _families({match.pmu for match in matches})
    rows: dict[object, list[Match]] = {}
    for place, match in enumerate(matches):
        pmu, event = match.pmu, match.event
        adds_up = merge and pmu.merges and event.kind == "counter"
        name = event.name.lower() if match.asked else None
        key = (pmu.plugin, families[pmu], name, event.unit, event.scale) if adds_up else place
        if cores and is_kind_of_core(pmu) and _is_alike_on_all_cores(match):
            rows.setdefault((pmu.plugin, name), []).append(match)
        else:
            rows.setdefault(key, []).append(match)
    placed = []
    for row in rows.values():
        pmu = row[0].pmu
        number, owner = (next(_numbers), families[pmu]) if len(row) > 1 else (None, "")
        if is_kind_of_core(pmu):
            owner = "+".join(match.pmu.name for match in row)
        placed += [_Placed(match, number, owner or pmu.name) for match in row]
    return placed


def _is_alike_on_all_cores(match: Match) -> bool:
    """A raw code, a term or a vendor's name may mean something else on each kind of core."""
    return match.event.category in ("hw", "cache") and bool(match.asked) and not match.terms


def _families(pmus: set[Pmu]) -> dict[Pmu, str]:
    """The name that each PMU shares with its like. A memory controller's `clockticks` must not
    be added to a cache's."""
    uses = Counter(alias for pmu in pmus for alias in set(pmu.aliases))
    return {
        pmu: next(
            (alias for alias in pmu.aliases if uses[alias] > 1), pmu.name if pmu.aliases else ""
        )
        for pmu in pmus
    }
