"""The Linux kernel's perf events, through perf_event_open(2)."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pmuctl import (
    Capability,
    Event,
    Host,
    Metric,
    Opened,
    Pmu,
    Reading,
    ResolvedEvent,
    Setting,
    Target,
    Term,
    hookimpl,
)
from pmuctl_kernel_pe import _names, _pmus, _terms
from pmuctl_kernel_pe._syscalls import Kernel

if TYPE_CHECKING:
    from pmuctl import Check, Trial
    from pmuctl_kernel_pe._handle import Handle
    from pmuctl_kernel_pe._sample.records import (
        DeviceReading,
        Lost,
        Sample,
        Summary,
        ThreadSummary,
        Throttled,
    )
    from pmuctl_kernel_pe._sample.sampler import Sampler, sample

__all__ = [
    "DeviceReading",
    "Lost",
    "Sample",
    "Sampler",
    "Summary",
    "ThreadSummary",
    "Throttled",
    "sample",
]

API_VERSION = 2
TYPE_RANGE = range(0x80000000)


def _paths(text: str) -> list[str]:
    paths = [os.path.expanduser(path) for path in text.split("\n")]
    for path in paths:
        if not os.path.exists(path):
            raise ValueError(f"'{path}' does not exist")
    return paths


SETTINGS = [
    Setting("events_file", "Vendors' tables, as for --events-file: a path a line", parse=_paths),
    Setting("perf", "The perf whose events and metrics to use; 'no' for none", default="perf"),
]


@hookimpl
def discover(host: Host, settings: Mapping[str, Any] = {}) -> list[Pmu]:
    return _pmus.discover(host, Kernel(), _probe, settings)


def _probe(source: _pmus.Source, flag: Capability) -> bool | None:
    if source.absent:
        return None
    from pmuctl_kernel_pe._probes import Probes

    return source.machine.helper(Probes, source).capability(flag)


@hookimpl
def list_events(
    pmu: Pmu, probe: bool, metrics_only: bool, named: str | None = None
) -> Iterable[Event | Metric]:
    if not metrics_only:
        yield from _names.catalogue(pmu.state, probe)
    if pmu.name == "software" and named is None:
        from pmuctl_kernel_pe._metrics import metrics

        yield from metrics(pmu.state.machine)
    if (probe or named) and (pmu.name == "software" or pmu.state.is_hybrid):
        from pmuctl_kernel_pe._cpu_metrics import cpu_metrics

        yield from cpu_metrics(pmu.state, named or "*")


@hookimpl
def check_alias(pmu: Pmu, name: str, last_resort: bool) -> list[Event]:
    return (_names.find_vendor if last_resort else _names.find)(pmu.state, name)


@hookimpl
def config_terms(pmu: Pmu, event: Event | None, terms: Sequence[Term]) -> Event:
    return _terms.apply(pmu.state, event, terms)


@hookimpl(specname="open")
def open_batch(
    pmu: Pmu, events: Sequence[ResolvedEvent], target: Target, cleanup: ExitStack
) -> Opened:
    if target.reads_itself:
        from pmuctl_kernel_pe._direct import open_direct

        return open_direct(pmu.state.machine, events, target, cleanup)
    from pmuctl_kernel_pe._open import open_batch

    return open_batch(pmu.state.machine, events, target, cleanup)


@hookimpl
def read(handle: Handle) -> list[Reading]:
    return handle.read()


def list_checks(trial: Trial) -> Iterable[Check]:
    from pmuctl_kernel_pe._checks import checks

    return checks(trial)


if not TYPE_CHECKING:
    # No __dir__ lists these names, or pluggy would import the sampler at every start.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'pmuctl_kernel_pe' has no attribute '{name}'")
        from pmuctl_kernel_pe._sample import records, sampler

        return getattr(records if hasattr(records, name) else sampler, name)
