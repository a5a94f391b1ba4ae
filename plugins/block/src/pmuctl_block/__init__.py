"""Storage I/O as the kernel counts it: each disk's, and the measured processes' own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from pmuctl import Event, Host, Metric, Missing, Pmu, ResolvedEvent, Scope, Target, hookimpl
from pmuctl_block._disks import disk_pmus
from pmuctl_block._events import disk_events, disk_metrics, process_events, process_metrics
from pmuctl_block._statistics import open_statistics

Reader = Callable[[], "list[int | Missing] | Missing"]

API_VERSION = 2


@hookimpl
def discover(host: Host) -> list[Pmu]:
    no_accounting = Missing(
        f"{host.proc} does not have the I/O of processes",
        "use a kernel with CONFIG_TASK_IO_ACCOUNTING",
        unsupported=True,
    )
    processes = Pmu(
        "block_process",
        scope=Scope.TARGET,
        may_block=False,
        absent=None if (host.proc / "self/io").exists() else no_accounting,
        state=host,
    )
    no_disk = Missing(f"no disk was found in {host.sys / 'block'}", unsupported=True)
    return [processes, *(disk_pmus(host) or [Pmu("block", absent=no_disk)])]


@hookimpl
def list_events(pmu: Pmu, probe: bool, metrics_only: bool) -> Iterator[Event | Metric]:
    if pmu.scope is Scope.TARGET:
        yield from process_events()
        yield from process_metrics()
        return
    hardware = pmu.absent is not None or pmu.state.is_hardware
    missing = pmu.state.why_uncounted() if probe and not pmu.absent else None
    if not metrics_only:
        yield from disk_events(hardware, missing)
    yield from disk_metrics(hardware, missing)


@hookimpl(specname="open")
def open_events(
    pmu: Pmu, events: Sequence[ResolvedEvent], target: Target, cleanup: ExitStack
) -> Reader | Missing:
    configs = [event.config for event in events]
    if pmu.scope is Scope.DEVICE:
        return open_statistics(pmu.state, configs, cleanup)
    from pmuctl_block._processes import open_processes

    return open_processes(pmu.state, target, configs)


@hookimpl
def read(handle: Reader) -> list[int | Missing] | Missing:
    return handle()
