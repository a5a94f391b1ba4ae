"""Finds the PMUs and events that one written event means, loading as few plugins as it can."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pmuctl._api.errors import EventError, PluginError, UnknownEventError
from pmuctl._api.events import Event, Term
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import Missing
from pmuctl._parse.events import EventSpec, check_modifiers, parse_number
from pmuctl._plugins.entries import Entry, is_glob
from pmuctl._plugins.plugin import Plugin
from pmuctl._plugins.registry import Registry
from pmuctl._resolve.lookup import Lookup
from pmuctl._resolve.suggestions import did_you_mean


class Match(NamedTuple):
    pmu: Pmu
    event: Event
    #: The name that found the event, if one did, and the terms then applied to it.
    asked: str | None
    terms: tuple[Term, ...]
    #: Whether the user wrote this very PMU's name.
    pmu_named: bool = False


class _Attempt:
    """What went wrong while PMUs were asked. It matters only if none of them answers."""

    def __init__(self) -> None:
        self.errors: list[EventError] = []
        self.faults: dict[Plugin, PluginError] = {}
        #: The plugins that know the name as a generic one, as `cycles` is.
        self.generic: set[str] = set()


class Search:
    def __init__(
        self,
        registry: Registry,
        lookup: Lookup,
        wanted: Callable[[Pmu], bool],
        only: Sequence[Plugin] = (),
    ) -> None:
        self._only = only
        self._registry = registry
        self._lookup = lookup
        self._wanted = wanted
        self._pmu_names: dict[str, dict[str, list[Pmu]]] = {}
        #: The kinds of core that an event means only if it names their PMU.
        self.other_cores: Collection[Pmu] = ()
        #: Whether a generic event is one row for all kinds of core.
        self.merges_cores = False

    def matches(self, spec: EventSpec, first: Pmu | None = None) -> list[Match]:
        """What `spec` means on `first` or else anywhere. Raises `EventError` if nothing."""
        names_pmu = first is not None and spec.terms is not None and spec.name == first.name
        if first is not None and not names_pmu and (found := self._as_event_of(spec, [first])):
            return found
        attempt = _Attempt()
        # Each way loads more plugins than the one before.
        for way in self._as_pmu, self._as_event, self._as_type, self._as_undeclared_pmu:
            if found := way(spec, attempt):
                return found
        if attempt.errors:
            raise attempt.errors[0]
        if self.growing(spec.name):
            return []
        # A broken plugin costs only its own rows, but must not turn a typing slip into one.
        unknown = self._unknown(spec)
        for plugin, fault in attempt.faults.items():
            surely_its = plugin in self._owners(spec) or plugin.entry.declares_name(spec.name)
            if surely_its or not unknown.similar:
                return [self._stand_in(spec, plugin, fault)]
        raise unknown

    def growing(self, name: str) -> list[Pmu]:
        """If `name` is a glob: the PMUs that may yet learn of names that it matches."""
        asked = self._plugins(lambda entry: entry.may_know_name(name)) if is_glob(name) else []
        return [pmu for pmu in self._pmus(asked, _Attempt()) if pmu.news and not pmu.absent]

    def _plugins(self, wanted: Callable[[Entry], bool] = bool) -> list[Plugin]:
        return [
            plugin
            for plugin in self._only or self._registry.plugins.values()
            if wanted(plugin.entry)
        ]

    def _owners(self, spec: EventSpec) -> list[Plugin]:
        """The plugins whose names start the PMU's name in `pmu/terms/`."""
        return self._plugins(lambda entry: spec.terms is not None and entry.prefixes_pmu(spec.name))

    def _as_pmu(self, spec: EventSpec, attempt: _Attempt) -> list[Match]:
        if spec.terms is None:
            return []
        name, owners = spec.name, self._owners(spec)
        pmus = self._pmus_named(name, owners, attempt)
        if not pmus or is_glob(name):
            declaring = self._plugins(lambda entry: entry.declares_pmu(name))
            pmus += self._pmus_named(name, [p for p in declaring if p not in owners], attempt)
        if not pmus:
            knowing = self._plugins(lambda entry: entry.may_know_name(name))
            pmus = self._pmus_named(name, knowing, attempt)
        return self._on_named_pmus(spec, pmus, attempt) if pmus else []

    def _as_event(self, spec: EventSpec, attempt: _Attempt) -> list[Match]:
        asked = self._plugins(lambda entry: entry.may_know_name(spec.name))
        pmus = self._pmus(asked, attempt)
        found = self._as_event_of(spec, [p for p in pmus if p not in self.other_cores], attempt)
        if self.other_cores and not (found or attempt.errors):
            for match in self._as_event_of(spec, [p for p in pmus if p in self.other_cores]):
                raise EventError(
                    f"'{spec.name}' is an event of {match.pmu.name}, which --cputype leaves out",
                    f"write {match.pmu.name}/{match.event.name}/ to count it there",
                )
        for plugin, fault in attempt.faults.items():
            if found and plugin.entry.declares_name(spec.name):
                self._registry.report(fault)
        return found

    def _as_undeclared_pmu(self, spec: EventSpec, attempt: _Attempt) -> list[Match]:
        """Any plugin's PMU of that name, or else the stand-in for hardware that is not there."""
        if spec.terms is None or attempt.errors:
            return []
        pmus = self._pmus_named(spec.name, self._plugins(), _Attempt())
        present = self._pmus(self._owners(spec), attempt)
        if pmus or (present and all(pmu.absent for pmu in present)):
            return self._on_named_pmus(spec, pmus or present, attempt)
        return []

    def _stand_in(self, spec: EventSpec, plugin: Plugin, fault: PluginError) -> Match:
        self._registry.report(fault)
        why = Missing(fault.reason, fault.remedy)
        pmu = Pmu(plugin.name, plugin=plugin.name, absent=why, capabilities={})
        return Match(pmu, Event(spec.name, config=0), None, (), pmu_named=True)

    def _pmus(self, plugins: Iterable[Plugin], attempt: _Attempt) -> list[Pmu]:
        pmus: list[Pmu] = []
        for plugin in plugins:
            pmus += self._registry.pmus(plugin)
            if plugin.error is not None:
                attempt.faults[plugin] = plugin.error
        return pmus

    def _pmus_named(self, name: str, plugins: list[Plugin], attempt: _Attempt) -> list[Pmu]:
        found: list[Pmu] = []
        for plugin in plugins:
            if plugin.name not in self._pmu_names:
                self._pmu_names[plugin.name] = _index(self._registry.pmus(plugin))
            if plugin.error is not None:
                attempt.faults[plugin] = plugin.error
            index = self._pmu_names[plugin.name]
            if is_glob(name):
                hits = {
                    pmu for key, pmus in index.items() if fnmatchcase(key, name) for pmu in pmus
                }
                found += [pmu for pmu in self._registry.pmus(plugin) if pmu in hits]
            else:
                folded = [pmu for pmu in index.get(name.lower(), []) if pmu.scope is Scope.DEVICE]
                found += index.get(name) or folded
        return found

    def _as_event_of(
        self, spec: EventSpec, pmus: list[Pmu], attempt: _Attempt | None = None
    ) -> list[Match]:
        """What `spec`'s name, as an event's, means on `pmus`."""
        attempt = attempt or _Attempt()
        found: list[Match] = []
        for last_resort in (False, True):
            for pmu in pmus:
                found += self._ask(
                    pmu, spec.name, spec.start, spec.terms or (), attempt, last_resort
                )
            if found or attempt.errors:
                break
        if attempt.generic and not is_glob(spec.name):
            # Arm's interconnects have `cycles` too. Without a PMU, the name means the CPU's.
            found = [
                m for m in found if m.pmu.plugin not in attempt.generic or _is_generic(m.event)
            ]
        return self._chosen(found, spec)

    def _chosen(self, found: list[Match], spec: EventSpec) -> list[Match]:
        """Drops devices that were not chosen, and stand-ins if real hardware answered."""
        chosen = [match for match in found if self._wanted(match.pmu)]
        if found and not chosen:
            raise EventError(
                f"'{spec.name}' belongs to none of the chosen devices",
                f"choose the device of {found[0].pmu.name} too",
                position=spec.start,
            )
        return [match for match in chosen if match.pmu.absent is None] or chosen

    def _ask(
        self,
        pmu: Pmu,
        name: str | None,
        name_at: int,
        terms: tuple[Term, ...],
        attempt: _Attempt,
        last_resort: bool = False,
    ) -> list[Match]:
        shift = name_at
        try:
            events: list[Event | None] = [None]
            if name is not None:
                events = list(self._lookup.find(pmu, name, last_resort=last_resort))
            if any(map(_is_generic, events)):
                attempt.generic.add(pmu.plugin)
            shift = 0
            return [
                Match(pmu, self._lookup.configure(pmu, event, terms), name, terms)
                for event in events
            ]
        except EventError as error:
            error.position = name_at if error.position is None else error.position + shift
            attempt.errors.append(error)
        except PluginError as fault:
            attempt.faults[self._registry.plugins[pmu.plugin]] = fault
        return []

    def _on_named_pmus(self, spec: EventSpec, pmus: list[Pmu], attempt: _Attempt) -> list[Match]:
        terms = spec.terms or ()
        naming = [
            (term, term.name if term.bare else str(term.value))
            for term in terms
            if term.bare or (term.name == "event" and isinstance(term.value, str))
        ]
        found: list[Match] = []
        # The last resort comes after plain terms, which need no costly table either.
        for stage in ("names", "terms", "last resort"):
            for pmu in pmus:
                if stage == "terms":
                    found += self._ask(pmu, None, spec.start, terms, attempt)
                    continue
                for term, name in naming[:_MOST_NAMING_TERMS]:
                    rest = tuple(other for other in terms if other is not term)
                    at = term.position + (0 if term.bare else len("event="))
                    if hits := self._ask(pmu, name, at, rest, attempt, stage == "last resort"):
                        found += hits
                        break
            if found:
                alone = len(pmus) == 1 and not is_glob(spec.name)
                return [match._replace(pmu_named=alone) for match in self._chosen(found, spec)]
            if stage == "names" and attempt.errors:
                raise attempt.errors[0]
        for plugin, fault in attempt.faults.items():
            if any(pmu.plugin == plugin.name for pmu in pmus):
                return [self._stand_in(spec, plugin, fault)]
        raise self._blame_term(spec, pmus, naming, attempt.errors[0])

    def _blame_term(
        self, spec: EventSpec, pmus: list[Pmu], naming: list[tuple[Term, str]], error: EventError
    ) -> EventError:
        for term, name in naming:
            if term.position == error.position:
                hint = did_you_mean(name, self._event_names(pmus))
                if hint or not term.bare or not error.remedy:
                    return EventError(
                        f"{spec.name} has no event '{name}'",
                        hint or f"'pmuctl list --unit {pmus[0].name}' shows its events",
                        position=term.position,
                    )
        return error

    def _as_type(self, spec: EventSpec, attempt: _Attempt) -> list[Match]:
        """`TYPE:CONFIG`, for a type that no plugin took as a name of its own."""
        number, _, rest = spec.name.partition(":")
        pmu_type, config = parse_number(number), parse_number(rest)
        if pmu_type is None or config is None or attempt.errors:
            return []
        pmus = self._pmus(self._plugins(), _Attempt())
        for pmu in pmus:
            if pmu.type == pmu_type:
                if conflict := self._registry.conflicts.get(pmu.plugin):
                    raise EventError(conflict.reason, conflict.remedy, position=spec.start)
                terms = (Term("config", config, spec.start + len(number) + 1), *(spec.terms or ()))
                return self._on_named_pmus(spec._replace(terms=terms), [pmu], _Attempt())
        raise EventError(
            f"no PMU has the type {number}", "'pmuctl list --pmus' shows them", position=spec.start
        )

    def _event_names(self, pmus: Iterable[Pmu]) -> set[str]:
        names: set[str] = set()
        for pmu in pmus:
            try:
                names.update(*((e.name, *e.aliases) for e in self._lookup.events(pmu)))
            except PluginError:
                continue  # reported only to those who ask for its events
        return names

    def _unknown(
        self,
        spec: EventSpec,
    ) -> UnknownEventError:
        if present := [pmu.name for pmu in self._pmus(self._owners(spec), _Attempt())]:
            shown = ", ".join(present[:8]) + (", ..." if present[8:] else "")
            return UnknownEventError(
                f"no PMU is named '{spec.name}'", f"use {shown}", position=spec.start
            )
        pmus = self._pmus(self._plugins(), _Attempt())
        head, _, tail = spec.name.rpartition(":")
        if head and not is_glob(head) and self._as_event_of(EventSpec(head), pmus):
            check_modifiers(tail, spec.start + len(head) + 1, "")
        known = self._event_names(pmus)
        if spec.terms is not None:
            known.update(*((pmu.name, *pmu.aliases) for pmu in pmus))
        hint = did_you_mean(spec.name, known)
        error = UnknownEventError(
            f"unknown {'event' if spec.terms is None else 'PMU or event'} '{spec.name:.80}'",
            hint
            or "see 'pmuctl list', or install the plugin that has it; "
            + self._registry.describe_installed(),
            position=spec.start,
        )
        error.similar = hint is not None
        return error


#: Only so many valueless terms are tried as the event's name, which keeps the search linear.
_MOST_NAMING_TERMS = 32


def is_kind_of_core(pmu: Pmu) -> bool:
    """Whether it follows tasks, but on only some CPUs, as each PMU of a hybrid CPU does."""
    return pmu.scope is Scope.EACH and pmu.cpus is not None and not pmu.merges


def _is_generic(event: Event | None) -> bool:
    return event is not None and event.category in ("hw", "sw", "cache")


def _index(pmus: list[Pmu]) -> dict[str, list[Pmu]]:
    """PMUs by each of their names. A PMU's own name means that PMU alone."""
    index: dict[str, list[Pmu]] = {}
    for pmu in pmus:
        for alias in dict.fromkeys(pmu.aliases):
            index.setdefault(alias, []).append(pmu)
    return index | {pmu.name: [pmu] for pmu in pmus}
