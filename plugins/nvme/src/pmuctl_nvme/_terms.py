"""The terms between an event's slashes: `config`, `endgid`, `nsid` and `rae`."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pmuctl import Event, EventError, Term
from pmuctl_nvme._events import EVENTS, PAGES
from pmuctl_nvme._facts import FACTS, Fact
from pmuctl_nvme._forms import Field
from pmuctl_nvme._pages import Page

_CONFIG_TERMS = ("config", "event")
_RANGES = {"endgid": (1, 0xFFFF), "nsid": (1, 0xFFFFFFFF), "rae": (0, 1)}
_LAYOUT = "config is page<<24 | size<<16 | offset"


def apply_terms(event: Event | None, terms: Sequence[Term]) -> Event:
    for term in terms:
        if term.name in _CONFIG_TERMS:
            meant = _from_config(term)
            if event is not None and event.config != meant.config:
                raise _error(term, f"{term.name}= contradicts {event.name}", "give one of them")
            event = event or meant
        elif term.name not in _RANGES:
            raise _unknown(term)
    if event is None:
        reason, remedy = "no NVMe event is named", "add an event's name, or config="
        raise EventError(reason, remedy, position=terms[0].position if terms else None)
    settings: dict[str, int] = {}
    for term in terms:
        if term.name in _RANGES:
            if isinstance(event.state, Fact):
                raise _error(term, f"{term.name}= does not apply to {event.name}", "leave it out")
            value = _setting(event.state.page, term)
            if settings.setdefault(term.name, value) != value:
                raise _error(term, f"{term.name}= is given two values", "write two events")
    return attrs.evolve(event, settings=settings) if settings else event


def _error(term: Term, reason: str, remedy: str) -> EventError:
    return EventError(reason, remedy, position=term.position)


def _unknown(term: Term) -> EventError:
    from difflib import get_close_matches

    known = ["config", *_RANGES]
    names = [*known, *(event.name for event in (*EVENTS, *FACTS))] if term.bare else known
    near = get_close_matches(term.name[:64].lower(), names, n=1)
    remedy = f"did you mean '{near[0]}'?" if near else f"the terms are {', '.join(known)}"
    what = "event or term" if term.bare else "term"
    return _error(term, f"unknown NVMe {what} '{term.name[:64]}'", remedy)


def _integer(term: Term, low: int, high: int) -> int:
    is_flag = high == 1
    if isinstance(term.value, int) and low <= term.value <= high and (is_flag or not term.bare):
        return term.value
    allowed = "0 or 1" if is_flag else f"a number from {low} to {high:#x}"
    raise _error(term, f"bad value for {term.name}=", f"give {allowed}")


def _setting(page: Page, term: Term) -> int:
    if term.name not in page.terms:
        remedy = f"it takes {' and '.join(f'{name}=' for name in page.terms)}"
        raise _error(term, f"{term.name}= does not apply to the {page.title}", remedy)
    value = _integer(term, *_RANGES[term.name])
    if term.name == "rae" and page.retains and not value:
        reason = f"rae=0 would empty the {page.title}, and pmuctl only reads"
        raise _error(term, reason, "leave it out")
    return value


def _from_config(term: Term) -> Event:
    """The listed event with that config, or else a plain counter of those bytes."""
    config = _integer(term, 0, 0xFFFFFFFF)
    for event in *EVENTS, *FACTS:
        if event.config == config:
            return event
    index, size, offset = config >> 24, config >> 16 & 0xFF, config & 0xFFFF
    page = next((page for page in PAGES if page.index == index), None)
    if page is None:
        pages = ", ".join(f"{page.index} ({page.prefix})" for page in PAGES)
        raise _error(term, f"there is no page {index}", f"{_LAYOUT}, with pages {pages}")
    if not page.has_fixed_layout:
        reason = f"the {page.title} has no fixed layout"
        raise _error(term, reason, f"use one of the {page.prefix}_* events")
    if not 1 <= size <= 16:
        raise _error(term, f"a field has 1 to 16 bytes, not {size}", _LAYOUT)
    where = f"{offset} to {offset + size - 1}"
    if offset + size > page.length:
        raise _error(term, f"the {page.title} has {page.length} bytes, so no {where}", _LAYOUT)
    return Event(
        f"config={config:#x}",
        config=config,
        description=f"Bytes {where} of the {page.title}",
        state=Field(page, offset, size),
    )
