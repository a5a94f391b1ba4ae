"""Which events a PMU has, and which of them a name means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import attrs

from pmuctl import Event, EventError
from pmuctl_kernel_pe import _generic
from pmuctl_kernel_pe._generic import BREAKPOINT, CACHE, HARDWARE, RAW, SOFTWARE, TRACEPOINT
from pmuctl_kernel_pe._pmus import SHOW_SYSFS
from pmuctl_kernel_pe._syscalls import IS_X86, POINTER_SIZE
from pmuctl_kernel_pe._terms import has_parameters, number, raw_config, sysfs_event

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source
    from pmuctl_kernel_pe._vendor import VendorEvents

_ACCESSES = {"r": 1, "w": 2, "x": 4}


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def catalogue(source: Source, probe: bool) -> Iterator[Event]:
    """All the events that have names. With `probe`, also the vendors', and what the CPU lacks."""
    if probe and source.is_core:
        from pmuctl_kernel_pe._probes import Probes

        yield from map(Probes(source).checked, _generic_events(source))
    else:
        yield from _generic_events(source)
    for file in source.event_files.values():
        yield sysfs_event(source, file)
    if source.type == TRACEPOINT:
        yield from source.machine.tracefs.catalogue(explain=probe)
    if probe and (source.is_core or source.is_uncore):
        yield from _unshadowed(source, _vendor_events(source).catalogue(source))


def _generic_events(source: Source) -> Iterator[Event]:
    if source.type == SOFTWARE:
        yield from _generic.events(SOFTWARE)
    if source.is_core:
        extension = source.extension
        for event in (*_generic.events(HARDWARE, extension), *_generic.cache_events(extension)):
            # A spelling that sysfs has too means the sysfs event.
            names = [n for n in (event.name, *event.aliases) if n.lower() not in source.event_files]
            if names:
                yield attrs.evolve(event, name=names[0], aliases=names[1:])


def find(source: Source, name: str) -> list[Event]:
    if ":" in name:
        return _find_with_colon(source, name)
    if is_glob(name):
        return [] if source.type == TRACEPOINT else _matching(catalogue(source, False), name)
    event = None
    if file := source.event_files.get(name.lower()):
        event = sysfs_event(source, file)
    elif source.type == SOFTWARE:
        event = _generic.find(SOFTWARE, name)
    elif source.is_core:
        event = (
            _generic.find(HARDWARE, name, source.extension)
            or _generic.find_cache(name, source.extension)
            or _raw(source, name)
        )
    return [event] if event else []


def find_vendor(source: Source, name: str) -> list[Event]:
    if source.type == SOFTWARE and name in source.machine.hidden:
        raise EventError(f"sysfs names the PMU {name}, but its folder cannot be read", SHOW_SYSFS)
    if source.type == SOFTWARE and (why := _vendor_events(source).why_unknown(name)):
        raise why  # the core reports it only if no other PMU has the name
    if not (source.is_core or source.is_uncore) or (is_glob(name) and ":" in name):
        return []
    if is_glob(name):
        return _unshadowed(source, _matching(_vendor_events(source).matching(source), name))
    return _vendor_events(source).find(source, name)


def _vendor_events(source: Source) -> VendorEvents:
    from pmuctl_kernel_pe._vendor import VendorEvents

    return source.machine.helper(VendorEvents, source.machine)


def _unshadowed(source: Source, events: list[Event]) -> list[Event]:
    return [event for event in events if not _is_shadowed(source, event.name)]


def _is_shadowed(source: Source, name: str) -> bool:
    """Whether a vendor's name also means a sysfs or generic event, which comes first."""
    try:
        return bool(find(source, name))
    except EventError:
        return True


def _matching(events: Iterable[Event], glob: str) -> list[Event]:
    glob = glob.lower()
    return [
        event
        for event in events
        if any(fnmatchcase(name.lower(), glob) for name in (event.name, *event.aliases))
        and not has_parameters(event)
    ]


def _raw(source: Source, name: str) -> Event | None:
    config = raw_config(name)
    # An event called `read` is not the raw code 0xead.
    if config is None or any(name.lower() in each.event_files for each in source.machine.sources):
        return None
    return Event(name, type=source.type if source.is_hybrid else RAW, config=config)


def _find_with_colon(source: Source, name: str) -> list[Event]:
    left, _, right = name.partition(":")
    if left == "mem":
        return [_breakpoint(name)] if source.type == BREAKPOINT else []
    if (type := number(left)) is not None:
        return _numbered(source, name, type, number(right))
    if source.type != TRACEPOINT or ":" in right or not left or not right:
        return []
    try:
        return source.machine.tracefs.find(left, right)
    except EventError:
        # After a known event the colon starts mistyped modifiers, which the core explains better.
        # libpfm4 puts one before a unit mask.
        for each in () if is_glob(left) else source.machine.sources:
            is_cpus = each.is_core or each.is_uncore
            if find(each, left) or (
                is_cpus and (find_vendor(each, name) or find_vendor(each, left))
            ):
                return []
        raise


def _numbered(source: Source, name: str, type: int, config: int | None) -> list[Event]:
    """`TYPE:CONFIG` goes to the PMU of that type or, if there is none, is left to the kernel."""
    if config is None or type >= 1 << 31:
        return []
    by_type = source.machine.by_type
    if type in (HARDWARE, CACHE):
        owner = by_type.get(config >> _generic.PMU_TYPE_SHIFT or RAW, by_type[RAW])
    else:
        owner = by_type.get(type) or by_type[SOFTWARE]
    if owner is not source:
        return []
    units = _generic.software_units(config) if type == SOFTWARE else {}
    caveat = "of one kind of core only" if source.is_hybrid else None
    return [Event(name, type=type, config=config, caveat=caveat, **units)]


def _breakpoint(name: str) -> Event:
    """`mem:ADDRESS[/LENGTH][:ACCESS]`"""

    def mistake(what: str, position: int) -> EventError:
        return EventError(what, "write mem:ADDRESS[/LENGTH][:rwx]", position=position)

    start = len("mem:")
    location, colon, letters = name[start:].partition(":")
    address_text, slash, length_text = location.partition("/")
    address, length = number(address_text), number(length_text) if slash else 0
    if address is None:
        raise mistake("a breakpoint's address must be a 64-bit number", start)
    if length is None:
        raise mistake("a breakpoint's length must be a number", start + len(address_text) + 1)
    if colon and not letters:
        raise mistake("the kind of access is missing", len(name))
    access = 0
    for position, letter in enumerate(letters, len(name) - len(letters)):
        if letter not in _ACCESSES:
            raise mistake(f"'{letter}' is not a kind of access", position)
        if access & _ACCESSES[letter]:
            raise mistake(f"the access '{letter}' is given twice", position)
        access |= _ACCESSES[letter]
    # x86 wants the size of a long for an instruction, whatever that instruction's length.
    usual = POINTER_SIZE if letters == "x" and IS_X86 else 4
    return Event(
        f"mem:{address_text}" if slash else name,
        type=BREAKPOINT,
        config=0,
        config1=address,
        config2=length or usual,
        settings={"bp_type": access or _ACCESSES["r"] | _ACCESSES["w"]},
    )
