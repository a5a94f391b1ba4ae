"""Hardware sensors: each chip of the kernel's hwmon class is a PMU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pmuctl import Event, Host, Metric, Missing, Opened, Pmu, ResolvedEvent, Term, hookimpl
from pmuctl_hwmon._chips import chip_pmus, why_no_chip
from pmuctl_hwmon._handle import Handle, Readings
from pmuctl_hwmon._metrics import chip_metrics, gpu_metrics
from pmuctl_hwmon._sensors import KINDS, sensor_by_config, sensor_by_name, sensor_events
from pmuctl_hwmon._sleep import unasked_every

if TYPE_CHECKING:
    from pmuctl import Check, Trial
    from pmuctl_hwmon._sparing import Sparing

API_VERSION = 2
TYPE_RANGE = range(0xFFFF0000, 0xFFFFFFFE)


@hookimpl
def discover(host: Host) -> list[Pmu]:
    folder = host.sys / "class/hwmon"
    return chip_pmus(host, folder) or [Pmu("hwmon", absent=why_no_chip(folder))]


@hookimpl
def list_events(pmu: Pmu, metrics_only: bool) -> Iterator[Event | Metric]:
    if pmu.absent:
        yield from (kind.event(kind.first) for kind in KINDS.values())
        yield from gpu_metrics("energy1", groups=())
        return
    if not metrics_only:
        yield from sensor_events(pmu.state.folder, pmu.state.name, unasked_every(pmu.state))
    yield from chip_metrics(pmu.state)


@hookimpl
def check_alias(pmu: Pmu, name: str, last_resort: bool) -> list[Event] | None:
    # A label can be any word, so a name like `power_state` may well be another PMU's.
    if pmu.absent and (last_resort or "_" not in name) and (event := sensor_by_name(name)):
        return [event]
    return None


@hookimpl
def config_terms(pmu: Pmu, event: Event | None, terms: Sequence[Term]) -> Event | None:
    if pmu.absent and event is None and [term.name for term in terms] == ["config"]:
        config = terms[0].value
        return sensor_by_config(config) if isinstance(config, int) else None
    return None


@hookimpl(specname="open")
def open_sensors(pmu: Pmu, events: Sequence[ResolvedEvent], cleanup: ExitStack) -> Opened:
    chip, unasked = pmu.state, all(event.unasked for event in events)
    handle = Handle(chip, unasked=unasked)
    cleanup.callback(handle.close)
    outcomes = handle.open([event.config for event in events])
    if unasked and (chip.is_gpu or chip.name == "drivetemp"):
        from pmuctl_hwmon._sparing import spared

        return Opened(spared(handle, chip, events), outcomes)
    return Opened(handle, outcomes)


@hookimpl
def read(handle: Handle | Sparing) -> Readings | Missing:
    return handle.read()


def list_checks(trial: Trial) -> Iterator[Check]:
    from pmuctl_hwmon import _checks

    return _checks.list_checks(trial)
