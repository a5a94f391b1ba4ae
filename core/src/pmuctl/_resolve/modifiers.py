"""Combines modifiers, and checks them against what a PMU is known to be capable of."""

from __future__ import annotations

from pmuctl._api.errors import EventError
from pmuctl._api.events import Modifiers
from pmuctl._api.pmu import Capability, Pmu
from pmuctl._parse.events import MOST_PRECISE

_EXCLUDING = "ukhIGH"
_LEADER_ONLY = "De"
_PRECISE = "pP"


def combine(pmu: Pmu, own: str, group: str, *, leads: bool) -> Modifiers:
    """An event's modifiers with its group's. Raises `EventError`, without a position."""
    cannot_sample = pmu.capability(Capability.NO_INTERRUPT)
    letters = own
    for letter in group:
        passes_by = (letter in _LEADER_ONLY and not leads) or (letter in _PRECISE and cannot_sample)
        if not passes_by and (letter == "p" or letter not in letters):
            letters += letter

    if letters.count("p") > MOST_PRECISE:
        raise EventError(f"with its group's, this event has more than {MOST_PRECISE} 'p'")
    if "R" in letters:
        raise EventError("the modifier 'R' (retirement latency) is not supported", "leave it out")
    for letter in letters:
        if letter in _EXCLUDING and pmu.capability(Capability.NO_EXCLUDE):
            raise EventError(
                f"{pmu.name} cannot exclude anything (NO_EXCLUDE), so it refuses '{letter}'",
                "put the modifier on the other events only",
            )
        if letter in _PRECISE and cannot_sample:
            raise EventError(
                f"{pmu.name} cannot sample (NO_INTERRUPT), so it refuses '{letter}'", "leave it out"
            )
    return Modifiers(letters)


def with_default_levels(pmu: Pmu, modifiers: Modifiers, levels: str) -> Modifiers:
    """Adds the levels of `--all-user` or `--all-kernel`, passing by PMUs that cannot exclude."""
    if pmu.capability(Capability.NO_EXCLUDE, probe=True):
        return modifiers
    # As in perf, the option decides between user and kernel whatever the event says.
    return Modifiers("".join(letter for letter in modifiers if letter not in "ukh") + levels)
