"""Why an open group gets no turn on the hardware."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl import Host, Missing, ResolvedEvent, read_text

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

WATCHDOG_IS_ON = "the NMI watchdog is on, which holds a counter"
WATCHDOG_OFF = "set the sysctl kernel.nmi_watchdog=0"


def has_watchdog(host: Host) -> bool:
    return read_text(host.proc / "sys/kernel/nmi_watchdog") == "1"


def kept_out(host: Host, members: Sequence[ResolvedEvent]) -> Missing | None:
    """For a group that has never run. The kernel accepts one that fits only an empty PMU."""
    counters = sum(event.pmu.state.is_core for event in members)
    alone = members[0].modifiers.exclusive
    if not (counters > 1 or (counters and alone)) or not has_watchdog(host):
        return None
    split = "add --metric-no-group" if members[0].bundle else "split the group"
    return Missing(
        f"it never got all the counters that its group needs at once, and {WATCHDOG_IS_ON}",
        f"{WATCHDOG_OFF}, or {'leave out :e' if alone else split}",
    )


def elsewhere(source: Source, *, surely: bool) -> Missing:
    """For a task's event on one kind of core."""
    reason = f"the task did not run on the cores of {source.name} in this time"
    cpus = source.text("cpus")
    return Missing(
        reason if surely else f"{reason}, or no counter was free there",
        f"choose the other cores with --cputype, or run it on these: taskset -c {cpus}"
        if cpus
        else None,
    )
