"""The events and metrics. See https://docs.kernel.org/admin-guide/cgroup-v2.html."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pmuctl import Event, Metric

#: A file, and a key in it.
Source = tuple[str, str]

# Polled, because a cgroup takes its counts with it when it is removed.
_GAP = 1.0
_TIME: dict[str, Any] = {"unit": "ns", "scale": 1000, "expression_scale": 1e-6, "step": 0}
_BYTES: dict[str, Any] = {"unit": "B"}
_LEVEL: dict[str, Any] = {"unit": "B", "kind": "gauge"}
_PEAK: dict[str, Any] = {**_LEVEL, "summary": "greatest", "caveat": "with the page cache"}
_COUNT: dict[str, Any] = {}
# An event's config is its place here, so add only at the end.
_OF_CGROUP = (
    ("cpu_time", "cpu.stat", "usage_usec", _TIME, "CPU time"),
    ("user_time", "cpu.stat", "user_usec", _TIME, "CPU time in user space"),
    ("system_time", "cpu.stat", "system_usec", _TIME, "CPU time in the kernel"),
    ("throttled_time", "cpu.stat", "throttled_usec", _TIME, "Time held back by a CPU quota"),
    ("throttled_periods", "cpu.stat", "nr_throttled", _COUNT, "Periods that used up a CPU quota"),
    ("memory_peak", "memory.peak", "", _PEAK, "The most memory that all processes had at once"),
    ("memory_current", "memory.current", "", _LEVEL, "Memory in use, with the page cache"),
    ("memory_anon", "memory.stat", "anon", _LEVEL, "Memory in use that no file backs"),
    ("oom_kills", "memory.events", "oom_kill", _COUNT, "Processes killed for lack of memory"),
    ("read_bytes", "io.stat", "rbytes", _BYTES, "Data read from disks"),
    ("write_bytes", "io.stat", "wbytes", _BYTES, "Data written to disks"),
    ("discard_bytes", "io.stat", "dbytes", _BYTES, "Space discarded on disks"),
    ("reads", "io.stat", "rios", _COUNT, "Read requests to disks"),
    ("writes", "io.stat", "wios", _COUNT, "Write requests to disks"),
)
# A running task's time is added at each timer tick.
_BY_TICK, _LONGEST_TICK_US = ("cpu_time", "user_time", "system_time"), 10_000
_FIRST_PRESSURE = 0x100
_RESOURCES = {"cpu": "a CPU", "memory": "memory", "io": "I/O"}
_SUBJECTS: dict[str, Any] = {"cpu": "cpu", "memory": "memory", "io": "storage"}
_SUMMARY = (
    ("cpu", "cgroup_cpu_time", "s", "CPU time of the cgroup"),
    ("cpus_busy", "cgroup_cpu_time / duration_time", "CPUs", "Mean number of CPUs that it used"),
    ("throttled", "cgroup_throttled_time", "s", "Time for which a CPU quota held it back"),
    ("memory", "cgroup_memory_peak", "B", "Its peak memory"),
    ("killed", "cgroup_oom_kills", "", "Its processes that were killed for lack of memory"),
    ("read", "cgroup_read_bytes", "B", "Data that it read from disks"),
    ("written", "cgroup_write_bytes", "B", "Data that it wrote to disks"),
)


def events(of_machine: bool, *, runs_on: bool) -> Iterator[Event]:
    """`runs_on` means that tasks may run during both readings, unlike in a command's cgroup."""
    for config, (name, file, key, form, description) in enumerate(() if of_machine else _OF_CGROUP):
        yield Event(
            f"cgroup_{name}",
            config=config,
            max_gap=_GAP,
            description=description,
            state=(file, key),
            subject=_SUBJECTS[file.partition(".")[0]],
            **(form | {"step": _LONGEST_TICK_US} if runs_on and name in _BY_TICK else form),
        )
    for number, (resource, what) in enumerate(_RESOURCES.items()):
        for full, key in enumerate(("some", "full")):
            if not (of_machine and full and resource == "cpu"):  # which the kernel shows as 0
                who = "all tasks with work to do" if full else "some task"
                yield Event(
                    f"{_prefix(of_machine)}_{resource}_pressure{'_full' * full}",
                    config=_FIRST_PRESSURE + 2 * number + full,
                    max_gap=None if of_machine else _GAP,
                    description=f"Time in which {who} waited for {what}",
                    state=(f"{resource}.pressure", key),
                    subject=_SUBJECTS[resource],
                    **_TIME,
                )


def metrics(of_machine: bool, *, in_overview: bool) -> Iterator[Metric]:
    groups = ("pressure",) if of_machine else ("cgroup", "overview")[: 1 + in_overview]
    for name, expression, unit, description in () if of_machine else _SUMMARY:
        yield Metric(
            f"cgroup_{name}",
            expression,
            unit=unit,
            groups=groups,
            description=description,
            hides_events=True,
        )
    for resource, what in _RESOURCES.items():
        name = f"{_prefix(of_machine)}_{resource}"
        yield Metric(
            f"{name}_stalled",
            f"{name}_pressure / duration_time",
            unit="%",
            scale=100,
            at_most=100,
            groups=groups,
            description=f"Share of the time in which some task waited for {what}",
            hides_events=True,
            headline=of_machine and f"{resource} stall",
        )


def _prefix(of_machine: bool) -> str:
    return "machine" if of_machine else "cgroup"
