"""Energy from the processor's RAPL counters, through the kernel's powercap class."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from pmuctl import Event, Host, Metric, Missing, Opened, Pmu, ResolvedEvent, hookimpl, run_as_root
from pmuctl_powercap._events import energy_metrics, zone_event
from pmuctl_powercap._zones import USUAL_ZONES, find_zones, zone_named

_NO_NUMBER = Missing("the zone's driver gave no number")

API_VERSION = 2


@hookimpl
def discover(host: Host) -> list[Pmu]:
    folder = host.sys / "class/powercap"
    if zones := find_zones(host):
        return [Pmu("powercap", sysfs_path=folder, may_block=False, state=zones)]
    absent = Missing(
        f"no RAPL zone was found in {folder}",
        "on an Intel or AMD machine that is not virtual, load intel_rapl_msr",
        unsupported=True,
    )
    return [Pmu("powercap", absent=absent, may_block=False, state=USUAL_ZONES)]


@hookimpl
def list_events(pmu: Pmu, probe: bool) -> Iterator[Event | Metric]:
    refused = {
        zone
        for zone in pmu.state
        if probe and not pmu.absent and not os.access(zone.counter, os.R_OK, effective_ids=True)
    }
    for zone in pmu.state:
        yield zone_event(zone, _needs_root() if zone in refused else None)
    yield from energy_metrics(pmu.state, dict.fromkeys(refused, _needs_root()))


@hookimpl
def check_alias(pmu: Pmu, name: str) -> list[Event] | None:
    zone = zone_named(name) if pmu.absent else None
    return [zone_event(zone)] if zone else None


@hookimpl(specname="open")
def open_zones(events: Sequence[ResolvedEvent], cleanup: ExitStack) -> Opened:
    descriptors: list[int] = []
    outcomes: list[Missing | None] = []
    for event in events:
        try:
            descriptors.append(os.open(event.state.counter, os.O_RDONLY))
        except OSError as error:
            refused = isinstance(error, PermissionError)
            outcomes.append(_needs_root() if refused else _failure(error))
        else:
            cleanup.callback(os.close, descriptors[-1])
            outcomes.append(None)
    return Opened(descriptors, outcomes)


@hookimpl
def read(handle: list[int]) -> list[int | Missing]:
    return [_microjoules(descriptor) for descriptor in handle]


def _microjoules(descriptor: int) -> int | Missing:
    try:
        text = os.pread(descriptor, 32, 0).strip()
    except OSError as error:
        return _failure(error)
    return int(text) if text.isdigit() else _NO_NUMBER


def _needs_root() -> Missing:
    return Missing("reading RAPL energy needs root", run_as_root())


def _failure(error: OSError) -> Missing:
    return Missing(f"the zone's energy could not be read ({error.strerror})")
