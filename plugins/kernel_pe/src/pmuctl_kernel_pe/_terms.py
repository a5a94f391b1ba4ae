"""Turns `term=value` pairs into configs, by a PMU's format files, and reads its sysfs events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from pmuctl import Event, EventError, Missing, Term, parse_cpu_list
from pmuctl_kernel_pe import _generic
from pmuctl_kernel_pe._generic import CACHE, HARDWARE, SOFTWARE, TRACEPOINT

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

_CONFIGS = ("config", "config1", "config2", "config3", "config4")
# How `perf list --details` spells the generic events.
_GENERIC_TERMS = {"legacy-hardware-config": HARDWARE, "legacy-cache-config": CACHE}
_SETTINGS = ("period", "percore")
_HEX = "0123456789abcdefABCDEF"
#: The value of a term that a sysfs event leaves to the user.
_PARAMETER = "?"
#: More than any package or machine draws. The kernel takes a reset of RAPL's register for a wrap.
MOST_WATTS, _MOST_PLATFORM_WATTS = 2_000, 20_000
_ENERGY_REFRESH = 0.001


def number(text: str) -> int | None:
    """A 64-bit number as perf spells it: decimal, even with leading zeros, or hex after `0x`."""
    digits, base = (text[2:], 16) if text[:2] in ("0x", "0X") else (text, 10)
    if not digits or len(digits) > 64 or digits.strip(_HEX[: 10 if base == 10 else None]):
        return None
    value = int(digits, base)
    return value if value < 1 << 64 else None


def raw_config(name: str) -> int | None:
    """The config of `rHEX`."""
    if name[:1] == "r" and 2 <= len(name) <= 17 and not name[1:].strip(_HEX):
        return int(name[1:], 16)
    return None


def _raw_term(term: Term) -> int | None:
    return raw_config(term.name.replace("r0x", "r", 1)) if term.bare else None


def sysfs_event(source: Source, file: str) -> Event:
    """The event that a file in `events/` defines. Its `state` is that file's terms."""
    path = f"events/{file}"
    details = source.event_details
    event = Event(
        file,
        type=source.type,
        config=0,
        kind="gauge" if f"{file}.snapshot" in details else "counter",
        per_package=f"{file}.per-pkg" in details,
        category=_generic.category(file) if source.is_core else "pmu",
    )
    try:
        terms = _parse_terms(source.text(path))
        known = [term for term in terms if term.value != _PARAMETER]
        needs = ", ".join(f"{term.name}=" for term in terms if term.value == _PARAMETER)
        unit = _detail(source, file, "unit") or ""
        is_energy = unit == "Joules" and file.startswith("energy-")
        return attrs.evolve(
            event,
            unit=unit,
            scale=_parse_scale(_detail(source, file, "scale")),
            max_rate=(_MOST_PLATFORM_WATTS if "psys" in file else MOST_WATTS)
            if is_energy
            else None,
            refresh=_ENERGY_REFRESH if is_energy else None,
            description=f"Needs a value for {needs}" if needs else "",
            topic="with parameters" if needs else "",
            state=terms,
            **_encode(source, event, known),
        )
    except EventError as error:
        reason = f"{source.folder}/{path} cannot be used: {error.reason}"
        return attrs.evolve(event, missing=Missing(reason, unsupported=True))


def defined_event(source: Source, described: Event, text: str) -> Event:
    """The event that a table defines by terms, as a file in `events/` does."""
    event = attrs.evolve(described, type=source.type, config=0)
    try:
        terms = _parse_terms(text)
        if source.is_uncore and "cmask" not in source.formats:  # the same field, renamed
            name = next((n for n in ("thresh", "threshold") if n in source.formats), "cmask")
            terms = tuple(t._replace(name=name) if t.name == "cmask" else t for t in terms)
        return attrs.evolve(event, state=terms, **_encode(source, event, terms))
    except EventError as error:
        reason = f"{event.defined_by} defines it as {text}, but {error.reason}"
        return attrs.evolve(event, missing=Missing(reason, unsupported=True))


def _detail(source: Source, file: str, what: str) -> str | None:
    if f"{file}.{what}" not in source.event_details:
        return None
    text = source.text(f"events/{file}.{what}")
    if text is None:
        raise EventError(f"its {what} is unreadable")
    return text


def has_parameters(event: Event) -> bool:
    return any(term.value == _PARAMETER for term in event.state or ())


def _parse_terms(text: str | None) -> tuple[Term, ...]:
    if not text:
        raise EventError("it is empty or unreadable")
    terms = []
    for part in filter(None, map(str.strip, text.split(","))):
        name, equals, value = map(str.strip, part.partition("="))
        parsed = number(value) if equals else 1
        if name != "name":
            terms.append(Term(name, value if parsed is None else parsed, bare=not equals))
    return tuple(terms)


def _parse_scale(text: str | None) -> float:
    try:
        scale = 1.0 if text is None else float(text)
    except ValueError:
        scale = 0
    if not 0 < scale < float("inf"):
        raise EventError(f"its scale is '{text}'")
    return int(scale) if scale.is_integer() else scale


def apply(source: Source, event: Event | None, terms: Sequence[Term]) -> Event:
    if event is None:
        event = Event(source.name, type=source.type, config=0)
        for term in terms:
            if source.is_core and term.name in _GENERIC_TERMS:
                config = _numeric(term) | source.extension
                generic = attrs.evolve(event, type=_GENERIC_TERMS[term.name], config=config)
                return apply(source, generic, [other for other in terms if other is not term])
    elif not terms and not has_parameters(event):
        return event
    elif event.type in (HARDWARE, CACHE, SOFTWARE, TRACEPOINT):
        event = _with_bit_fields(source, event, terms)

    given = {term.name for term in terms}
    own: list[Term] = []
    for term in event.state or ():
        if term.value != _PARAMETER:
            own.append(term)
        elif term.name not in given:
            raise EventError(
                f"{event.name} needs a value for '{term.name}'",
                f"write {source.name}/{event.name},{term.name}=N/",
            )
    # A sysfs event is encoded anew, so that `config=` and its own terms combine in any order.
    blank = attrs.evolve(event, config=0, config1=0, config2=0, config3=0) if own else event
    fields = _encode(source, blank, [*own, *terms])
    if event.type == SOFTWARE:
        fields |= _generic.software_units(fields["config"])
    return attrs.evolve(event, **fields)


def _with_bit_fields(source: Source, event: Event, terms: Sequence[Term]) -> Event:
    """A generic event's config is only an index, so bit fields need the PMU's own encoding."""
    for term in terms:
        if term.name == "config" or _raw_term(term) is not None:
            raise EventError(
                f"'{term.name}' would make {event.name} another event",
                f"leave one of them out, as in {source.name}/config=N/",
                position=term.position,
            )
        if source.formats.get(term.name, "").startswith("config:"):
            for name in (event.name, *event.aliases):
                if name in source.event_files:
                    return sysfs_event(source, source.event_files[name])
            raise EventError(
                f"the generic event {event.name} has no field '{term.name}'",
                f"give the CPU's own code, as in {source.name}/event=N,{term.name}=N/",
                position=term.position,
            )
    return event


def _encode(source: Source, event: Event, terms: Sequence[Term]) -> dict[str, Any]:
    """`event`'s fields after `terms`: whole configs replace, then bit fields are ORed in."""
    settings = dict(event.settings)
    before = (event.config or 0, event.config1, event.config2, event.config3, 0)
    configs = dict(zip(_CONFIGS, before, strict=True))
    bits = dict.fromkeys(_CONFIGS, 0)
    cpus: set[int] = set()
    for term in terms:
        raw = _raw_term(term)
        if term.name in source.formats:
            config, field_bits = _encode_field(source, term)
            bits[config] |= field_bits
        elif term.name in _CONFIGS:
            configs[term.name] = _numeric(term)
        elif term.name in _SETTINGS:
            settings[term.name] = _numeric(term)
        elif term.name == "cpu":
            cpus.update(_cpus(source, term))
        elif raw is not None:
            configs["config"] = raw
        elif term.name != "metric-id":
            raise _unknown(source, term)
    fields: dict[str, Any] = {name: configs[name] | bits[name] for name in _CONFIGS}
    if config4 := fields.pop("config4"):
        settings["config4"] = config4
    return fields | {"settings": settings, "cpus": tuple(sorted(cpus)) or event.cpus}


def _numeric(term: Term) -> int:
    if isinstance(term.value, str) or not 0 <= term.value < 1 << 64:
        raise EventError(
            f"'{term.name}' takes a 64-bit number, not '{term.value}'",
            "write it in decimal, or in hex after 0x",
            position=term.position,
        )
    return term.value


def _encode_field(source: Source, term: Term) -> tuple[str, int]:
    """The config that a format term belongs to, and its value spread over that term's bits."""
    layout = source.formats[term.name]
    config, _, ranges = layout.partition(":")
    try:
        positions = parse_cpu_list(ranges)  # bits are listed as CPUs are
    except ValueError:
        positions = ()
    if config not in _CONFIGS or not positions or positions[-1] > 63:
        raise EventError(
            f"{source.name} gives '{term.name}' a format that cannot be used: '{layout}'",
            "set the bits with config=",
            position=term.position,
        )
    value = _numeric(term)
    if value >> len(positions):
        most = (1 << len(positions)) - 1
        raise EventError(
            f"{value:#x} is too big for '{term.name}' of {source.name}",
            f"the most is {most:#x} ({most})",
            position=term.position,
        )
    return config, sum((value >> bit & 1) << position for bit, position in enumerate(positions))


def _cpus(source: Source, term: Term) -> tuple[int, ...]:
    """`cpu=` takes a CPU, a range, or the name of a PMU whose CPUs are meant."""
    online = source.machine.host.online_cpus()
    for other in source.machine.sources:
        if other.name == term.value:
            return other.cpus or online
    try:
        cpus = parse_cpu_list(str(term.value))
    except ValueError:
        cpus = ()
    if not cpus or not set(cpus) <= set(online):
        raise EventError(
            f"'{term.value}' is neither a list of online CPUs nor a PMU",
            f"the CPUs are numbered from {online[0]} to {online[-1]}",
            position=term.position,
        )
    return cpus


def _unknown(source: Source, term: Term) -> EventError:
    if source.absent and not source.formats:
        return EventError(
            f"the term '{term.name}' is unknown because {source.absent.reason}",
            source.absent.remedy,
            position=term.position,
        )
    import difflib

    known = [*source.formats, *_CONFIGS[:4], "name", "period", "cpu"]
    events = list(source.event_files.values()) if term.bare else []
    near = difflib.get_close_matches(term.name[:64], known + events, n=1)
    return EventError(
        f"{source.name} has no {'event or ' if term.bare else ''}term '{term.name}'",
        f"did you mean '{near[0]}'?" if near else f"its terms are {', '.join(known)}",
        position=term.position,
    )
