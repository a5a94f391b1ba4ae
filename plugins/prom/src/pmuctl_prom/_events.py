"""Turns names and terms into events, or into placeholders for what the page does not have yet."""

from __future__ import annotations

import difflib
import hashlib
import math
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import attrs

from pmuctl import Event, EventError, Missing, PmuctlError, Term
from pmuctl_prom import _labels
from pmuctl_prom._families import PREFIX, Family, fold
from pmuctl_prom._labels import OWN_NAME, Labels, as_term, some
from pmuctl_prom._page import Page
from pmuctl_prom._readings import Choice
from pmuctl_prom._source import Source

_LIST = "'pmuctl list --plugin prom' shows what it has"
_NAME = re.compile(r"[a-zA-Z0-9_:]{1,1000}")
_FROM_ZERO = "it was new on the page, and counts from 0"
_DATED = "the page gives it a timestamp, so it may be older than the scrape"


class _Unsettled(NamedTuple):
    """The state of an event that has yet to be given its terms."""

    #: Whether the user wrote this very name, and so is told of a mistake at once.
    is_named: bool


def listed(source: Source) -> list[Event]:
    if isinstance(page := source.for_names(anew=True), Missing):
        raise PmuctlError(page.reason, page.remedy)
    return [_described(page, family) for family in _one_for_each_event(page)]


def matching(source: Source, glob: str) -> list[Event]:
    if isinstance(page := source.for_names(anew=True), Missing):
        return []
    return [
        _plain(family)
        for family in _one_for_each_event(page)
        if fnmatchcase(fold(family.event_name), fold(glob))
        and (not family.is_detail or glob.endswith(("bucket", "created")))
    ]


def named(name: str) -> Event:
    if not _NAME.fullmatch(name.removeprefix(PREFIX)):
        raise EventError(
            f"no series can be named '{name[len(PREFIX) :]:.80}'",
            "a name has only letters, digits and _",
        )
    name = name.replace(":", "_")
    return Event(name, config=_config(name), state=_Unsettled(is_named=True))


def with_terms(source: Source, event: Event | None, terms: Sequence[Term]) -> Event:
    if event is None:
        event, terms = _by_config(source, terms)
    chosen = _labels.from_terms(terms)
    page = source.for_names()
    found = _on_page(source, page, event, chosen, terms)
    is_pending = found.missing and found.missing.pending
    if is_pending and (newer := source.for_names(anew=True)) is not page:
        found = _on_page(source, newer, event, chosen, terms)
    if found.missing and found.missing.pending:
        source.awaited[event.name, chosen] = found.missing
    else:
        source.awaited.pop((event.name, chosen), None)
    return attrs.evolve(found, settings=dict(chosen))


def _one_for_each_event(page: Page) -> list[Family]:
    return list({family.event_name: family for family in page.families.values()}.values())


def _config(name: str) -> int:
    """The same whatever else is on the page."""
    return int.from_bytes(hashlib.blake2s(name.encode(), digest_size=6).digest(), "big")


def _plain(family: Family) -> Event:
    about = re.sub(r"\\([\\n])", lambda m: " " if m[1] == "n" else m[1], family.help)
    return Event(
        family.event_name,
        config=_config(family.event_name),
        kind=family.kind,
        unit=family.unit,
        step=0,
        description=about,
        on_request=family.is_detail,
        state=_Unsettled(is_named=False),
    )


def _described(page: Page, family: Family) -> Event:
    """With the labels of its first series, as all of them would be costly to parse."""
    event = _plain(family)
    names = [name for name, _ in page.first_labels(family.sample_name)]
    if not (names := [as_term(n) for n in names if (n, family.kind) != ("le", "histogram")]):
        return event
    about = f"{event.description} (labels: {', '.join(names)})"
    return attrs.evolve(event, description=about.lstrip())


def _by_config(source: Source, terms: Sequence[Term]) -> tuple[Event, list[Term]]:
    term = next((term for term in terms if term.name == "config"), None)
    if term is None:
        position = terms[0].position if terms else None
        raise EventError("no series is named", "write prom_NAME/LABEL=VALUE/", position=position)
    page = source.for_names()
    for family in () if isinstance(page, Missing) else page.families.values():
        if _config(family.event_name) == term.value:
            return named(family.event_name), [other for other in terms if other is not term]
    raise EventError(f"the page has no series with config {term.text}", position=term.position)


def _on_page(
    source: Source, page: Page | Missing, event: Event, chosen: Labels, terms: Sequence[Term]
) -> Event:
    if isinstance(page, Missing):
        reason = f"it has not been seen; when first asked, {page.reason}"
        return attrs.evolve(event, missing=Missing(reason, page.remedy, pending=True))
    family = _family(page, event.name, dict(chosen).get(OWN_NAME))
    if isinstance(family, Missing):
        return attrs.evolve(event, missing=family)
    chosen = _labels.without(chosen, OWN_NAME)
    try:
        everything = page.series(family.sample_name)
        _check_labels(family, everything, terms)
    except PmuctlError as error:
        if isinstance(error, EventError) and event.state.is_named:
            raise
        return attrs.evolve(_plain(family), missing=Missing(error.reason, error.remedy))
    series = _labels.choose(everything, chosen)
    if why := _why_unreadable(family, chosen, series, everything):
        return attrs.evolve(_plain(family), missing=why)
    is_new = family.kind != "gauge" and _is_new(source.page_before(page), family, chosen)
    caveats = [_FROM_ZERO] * is_new + [_DATED] * (family.sample_name in page.dated)
    if not family.is_typed:
        caveats.append(f"the page gives it no type, so it is taken for a {family.kind}")
    return attrs.evolve(
        _plain(family),
        since_open=is_new,
        step=_step(series.values()) if family.kind == "counter" else 0,
        caveat="; ".join(caveats) or None,
        state=Choice(family, chosen, frozenset(series), page.life),
    )


def _family(page: Page, name: str, own_name: str | None) -> Family | Missing:
    alike = page.spellings.get(fold(name), [])
    if own_name is None:
        found = [family for family in alike if family.event_name == name] or alike
    else:
        found = [family for family in alike if family.name == own_name]
    if len(found) == 1:
        return found[0]
    if alike:
        choices = " or ".join(f"/{as_term(OWN_NAME, family.name)}/" for family in alike)
        reason = "several names on the page mean it" if found else "the page has not shown it"
        return Missing(reason, f"choose {choices}", pending=not found)
    if any(fold(name) == fold(PREFIX + declared) for declared in page.types):
        # OpenMetrics declares a counter without its suffix.
        remedy = (
            f"did you mean '{name}_total'?" if fold(f"{name}_total") in page.spellings else None
        )
        return Missing("the page declares it, but has shown no series", remedy, pending=True)
    known = {folded[len(PREFIX) :]: each[0] for folded, each in page.spellings.items()}
    near = difflib.get_close_matches(fold(name)[len(PREFIX) :][:100], known, n=2, cutoff=0.75)
    guesses = " or ".join(repr(known[each].event_name) for each in near)
    remedy = f"did you mean {guesses}?" if near else _LIST
    return Missing("the page has not shown it", remedy, pending=True)


def _check_labels(family: Family, series: Collection[Labels], terms: Sequence[Term]) -> None:
    names = _labels.names_in(series) if terms else []
    if family.kind == "histogram" and "le" in names:
        names.remove("le")
    for term in terms:
        if (label := _labels.label_of(term)) not in (*names, OWN_NAME):
            remedy = f"it has {some(list(map(as_term, names)))}" if names else "it has none"
            if (label, family.kind) == ("le", "histogram"):
                remedy = f"for one bucket, write {family.event_name}_bucket"
            raise EventError(f"the series has no label '{label}'", remedy, position=term.position)


def _why_unreadable(
    family: Family, chosen: Labels, series: Collection[Labels], everything: Collection[Labels]
) -> Missing | None:
    if not series:
        # Never 0: a value that has not occurred yet looks just like a mistyped one.
        lacking = [
            pair for pair in chosen if not _labels.choose(dict.fromkeys(everything), (pair,))
        ]
        wanted = ",".join(as_term(*pair) for pair in lacking or chosen)
        remedy = None
        if lacking:
            values = {dict(labels).get(lacking[0][0], "") for labels in everything}
            remedy = f"its values of {lacking[0][0]} were {some(sorted(filter(None, values)))}"
        return Missing(f"the page has shown no series with {wanted}", remedy, pending=True)
    if family.is_bucket and "le" not in dict(chosen):
        return Missing("each bucket includes those below it", "choose one with /le=BOUND/")
    if family.kind == "gauge" and len(series) > 1:
        return _labels.why_several(list(series))
    return None


def _is_new(before: Page | None, family: Family, chosen: Labels) -> bool:
    try:
        return before is not None and not _labels.choose(before.series(family.sample_name), chosen)
    except PmuctlError:
        return False


def _step(values: Collection[float]) -> int:
    """A float from 2**53 up cannot show every gain."""
    coarse = (each for each in values if type(each) is float and 2**53 <= each < math.inf)
    return int(sum(map(math.ulp, coarse)))
