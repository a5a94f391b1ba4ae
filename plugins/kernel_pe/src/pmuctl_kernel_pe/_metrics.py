"""The metrics that `stat` shows when it is given no events, those of `-d`, and the overview's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from pmuctl import Metric

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine

_CLOCK = r"(cpu\-clock if #target_cpu else task\-clock)"  # nanoseconds


def _default(name: str, expression: str, unit: str, description: str, scale: float = 1) -> Metric:
    return Metric(
        name, expression, unit=unit, scale=scale, groups=("Default",), description=description
    )


def _miss_rate(name: str, group: str, misses: str, accesses: str, description: str) -> Metric:
    expression = f"{misses} / {accesses}".replace("-", r"\-")
    return Metric(name, expression, unit="%", scale=100, groups=(group,), description=description)


# Their order is that of the rows: each is shown beside the first of its inputs that is still free.
_DEFAULTS = (
    _default(
        "CPUs_utilized", f"{_CLOCK} / (duration_time * 1e9)", "CPUs", "CPU time per elapsed time"
    ),
    _default(
        "cs_per_second",
        rf"context\-switches * 1e9 / {_CLOCK}",
        "cs/sec",
        "Context switches in a second of CPU time",
    ),
    _default(
        "migrations_per_second",
        rf"cpu\-migrations * 1e9 / {_CLOCK}",
        "migrations/sec",
        "Moves between CPUs in a second of CPU time",
    ),
    _default(
        "page_faults_per_second",
        rf"page\-faults * 1e9 / {_CLOCK}",
        "faults/sec",
        "Page faults in a second of CPU time",
    ),
    _default("cycles_frequency", f"cycles / {_CLOCK}", "GHz", "Mean clock rate over the CPU time"),
    _default(
        "insn_per_cycle", "instructions / cycles", "instructions", "Instructions done in a cycle"
    ),
    _default(
        "branch_frequency",
        f"branches / {_CLOCK}",
        "M/sec",
        "Millions of branches in a second of CPU time",
        scale=1000,
    ),
    _miss_rate(
        "branch_miss_rate", "Default", "branch-misses", "branches", "Branches predicted wrongly"
    ),
    _miss_rate(
        "l1d_miss_rate",
        "Default2",
        "L1-dcache-load-misses",
        "L1-dcache-loads",
        "Loads that missed the level 1 data cache",
    ),
    _miss_rate(
        "llc_miss_rate",
        "Default2",
        "LLC-load-misses",
        "LLC-loads",
        "Loads that reached the last-level cache and missed it",
    ),
    _miss_rate(
        "l1i_miss_rate",
        "Default3",
        "L1-icache-load-misses",
        "L1-icache-loads",
        "Fetches that missed the level 1 instruction cache",
    ),
    _miss_rate(
        "dtlb_miss_rate",
        "Default3",
        "dTLB-load-misses",
        "dTLB-loads",
        "Loads that missed the data TLB",
    ),
    _miss_rate(
        "itlb_miss_rate",
        "Default3",
        "iTLB-load-misses",
        "iTLB-loads",
        "Fetches that missed the instruction TLB",
    ),
    _miss_rate(
        "l1_prefetch_miss_rate",
        "Default4",
        "L1-dcache-prefetch-misses",
        "L1-dcache-prefetches",
        "Prefetches that missed the level 1 data cache",
    ),
)


def _overview(name: str, expression: str, unit: str, description: str) -> Metric:
    return Metric(name, expression, unit=unit, groups=("overview",), description=description)


# On a CPU the kernel's clocks run while it idles too.
_BUSY_TIME = "((user_time + system_time) if has_event(user_time) else NaN)"
_TIMES = (
    _overview(
        "cpu_time",
        rf"{_BUSY_TIME} if #target_cpu else task\-clock / 1e9",
        "s",
        "Time spent running, added up over all CPUs",
    ),
    _overview("cpus_busy", "cpu_time / duration_time", "CPUs", "Mean number of CPUs at work"),
)
_INSTRUCTIONS = _overview("instruction_count", "instructions", "", "Instructions completed")
_INTERRUPTIONS = (
    _overview("page_faults", r"page\-faults", "", "Page faults of any kind"),
    # Switches happen in the kernel. Without :k, a user who may not count there would be shown 0.
    _overview("context_switches", r"context\-switches:k", "", "Changes from one task to another"),
)


def metrics(machine: Machine) -> Iterator[Metric]:
    yield from _TIMES
    # Each kind of core's count is scaled up to the whole run, so none is the true total.
    if not machine.cores[0].is_hybrid:
        yield _INSTRUCTIONS
    for metric in _DEFAULTS:
        in_overview = metric.name == "insn_per_cycle"
        yield attrs.evolve(metric, groups=(*metric.groups, "overview")) if in_overview else metric
    yield from _INTERRUPTIONS
