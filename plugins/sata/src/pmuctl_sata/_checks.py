"""Known answers for `doctor --verify`: the kernel's view of a disk against its own."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from pmuctl import Check, Comparison, Count, Missing, NotCountedError, Pmu, Session, Trial
from pmuctl_sata._freshness import LONGEST_LAG, TOLERANCE, kernel_traffic

#: drivetemp may read another of the disk's logs, which is updated at other moments.
_DEGREES = 2
#: Fewer bytes, as on one disk of many, cannot be told from the file system's own writes.
_LEAST_WRITE = 1 << 20


def checks(trial: Trial) -> Iterator[Check]:
    for pmu, offered in trial.catalog.offers(trial.pmus).items():
        has = {item.name for item in offered if not (item.missing and item.missing.unsupported)}
        if "sata_temperature" in has and pmu.state.is_ata:
            heat = functools.partial(_heat, trial, pmu)
            yield Check("temperature against drivetemp's", heat, pmu=pmu)
        if "sata_bytes_written" in has and trial.can_write and not pmu.redundant:
            writes = functools.partial(_writes, trial, pmu)
            yield Check("the disk's writes against the kernel's", writes, pmu=pmu)


def _only(session: Session) -> Count:
    counts = session.read().all()
    if len(counts) != 1:
        raise NotCountedError("its name does not mean one row")
    return counts[0]


def _heat(trial: Trial, pmu: Pmu) -> Comparison | Missing:
    chips = sorted(pmu.state.folder.glob("device/hwmon/hwmon*"))
    if not chips:
        return Missing("the kernel has no hwmon chip for the disk", "load the module drivetemp")
    if not any(each.plugin == "hwmon" for each in trial.catalog.pmus()):
        return Missing("it needs the plugin hwmon", "install pmuctl-hwmon")
    # Ours comes first: if the disk sleeps, that ends the check before drivetemp can wake it.
    with Session(f"{pmu.name}/sata_temperature/", catalog=trial.catalog) as session:
        ours = _only(session).require()
    with Session(f"{chips[0].name}/temp1/", catalog=trial.catalog) as session:
        theirs = _only(session).require()
    return Comparison(ours, theirs, "'C", allowed=(theirs - _DEGREES, theirs + _DEGREES))


def _writes(trial: Trial, pmu: Pmu) -> Comparison | Missing:
    def look(session: Session) -> tuple[int, float, int, int]:
        """The disk's count between two of the kernel's, and what may be in flight."""
        before, count, after = kernel_traffic(pmu.state), _only(session), kernel_traffic(pmu.state)
        if count.lifetime is None:
            raise NotCountedError(count.reason or "the disk gave no total")
        if before is None or after is None:
            raise NotCountedError(f"the kernel keeps no statistics for {pmu.state.name}")
        slack = max(before.in_flight, after.in_flight)
        return before.bytes_written, count.lifetime, after.bytes_written, slack

    with Session(f"{pmu.name}/sata_bytes_written/", catalog=trial.catalog) as session:
        earliest, first, start, early_slack = look(session)
        trial.write()
        end, last, latest, late_slack = look(session)
    if end - start < _LEAST_WRITE:
        return Missing("the kernel counted too little of the write on this disk")
    if last == first:
        return Missing(
            "the disk's count had not moved after the write, so it is refreshed late",
            f"measure this disk with 'stat --wait-refresh {LONGEST_LAG:g}'",
        )
    low = (1 - TOLERANCE) * (end - start) - early_slack
    high = (1 + TOLERANCE) * (latest - earliest) + late_slack
    return Comparison(last - first, end - start, "B", allowed=(low, high))
