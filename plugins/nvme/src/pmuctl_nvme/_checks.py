"""Known answers for `doctor --verify`: the kernel's view of a drive against its logs."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl import Check, Comparison, Count, Missing, NotCountedError, Pmu, Session, Trial
from pmuctl_nvme._admin import ALL_NAMESPACES
from pmuctl_nvme._freshness import LONGEST_LAG, KernelTraffic
from pmuctl_nvme._pages import DATA_UNIT

#: hwmon's reading is taken between two of ours, and a sensor may flicker by a degree.
_FLICKER = 1.1
#: The seconds for which the logs are watched after the write, and between looks.
_PATIENCE, _PAUSE = 3.0, 0.05
#: By log: its count of writes, and whether that is of hosts' bytes or of the media's.
_LOGS = {
    "SMART log": ("smart_data_units_written", True),
    "FDP log": ("fdp_hbmw", True),
    "Amazon log": ("ebs_write_bytes", True),
    "OCP log": ("ocp_media_bytes_written", False),
}


def checks(trial: Trial) -> Iterator[Check]:
    for pmu in trial.pmus:
        yield Check("temperature against hwmon's", functools.partial(_heat, trial, pmu), pmu=pmu)
    if trial.can_write:
        write = _Write(trial)
        for pmu, offered in trial.catalog.offers(trial.pmus).items():
            lacking = {item.name for item in offered if item.missing and item.missing.unsupported}
            for title, (event, is_hosts) in _LOGS.items():
                # Without root nothing is known to be lacking, and one check says so.
                refused = any(item.name == event and item.missing for item in offered)
                if event not in lacking and (title == "SMART log" or not refused):
                    write.events.append((pmu, event))
                    name = (
                        f"{title}'s {'writes' if is_hosts else 'media writes'} against the kernel's"
                    )
                    yield Check(
                        name, functools.partial(write.compare, pmu, event, is_hosts), pmu=pmu
                    )


def _heat(trial: Trial, pmu: Pmu) -> Comparison | Missing:
    folder = pmu.state.controller.folder
    sensors = [*folder.glob("hwmon*/temp1_input"), *folder.glob("device/hwmon/hwmon*/temp1_input")]
    if not sensors:
        return Missing("the kernel has no hwmon chip for the drive")
    with Session(f"{pmu.name}/smart_temperature/", catalog=trial.catalog) as ours:
        before = _only(ours.read().all()).require()
        theirs = _hwmon(trial, sensors[0].parent.name)
        after = _only(ours.read().all()).require()
    nearest = min(max(theirs, min(before, after)), max(before, after))
    allowed = theirs - _FLICKER, theirs + _FLICKER
    return Comparison(round(nearest, 2), round(theirs, 2), "'C", allowed=allowed)


def _hwmon(trial: Trial, chip: str) -> float:
    """Reads through the hwmon plugin, which never repeats a command that timed out."""
    if not any(pmu.plugin == "hwmon" for pmu in trial.catalog.pmus()):
        raise NotCountedError("it needs the plugin hwmon", "install pmuctl-hwmon")
    with Session(f"{chip}/temp1/", catalog=trial.catalog) as session:
        return _only(session.read().all()).require()


def _only(counts: Sequence[Count]) -> Count:
    if len(counts) != 1:
        raise NotCountedError("its name does not mean one row")
    return counts[0]


class _Seen(NamedTuple):
    #: What the log gained, and the least and the most that the kernel wrote meanwhile.
    gained: float
    least: int
    most: int
    #: From the end of the write to the first read that gave the log's final value.
    seconds: float
    #: Whether the kernel wrote far more than the file.
    is_shared: bool


class _Write:
    """One write, for all the logs of all the drives under the folder."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.events: list[tuple[Pmu, str]] = []
        self._kernel = {
            pmu: KernelTraffic(pmu.state.controller, ALL_NAMESPACES) for pmu in trial.pmus
        }

    def _written(self, pmu: Pmu) -> int:
        traffic = self._kernel[pmu].now()
        return traffic.written if traffic else 0

    @functools.cached_property
    def _seen(self) -> dict[tuple[Pmu, str], _Seen | Missing]:
        names = {f"{pmu.name}/{event}/": (pmu, event) for pmu, event in self.events}
        pmus, seen = self._trial.pmus, dict[tuple[Pmu, str], "_Seen | Missing"]()
        earliest = {pmu: self._written(pmu) for pmu in pmus}
        with Session(*names, catalog=self._trial.catalog) as session:
            first = {count.name: count for count in session.read().all()}
            if all(count.lifetime is None for count in first.values()):
                return {key: Missing(first[name].reason) for name, key in names.items()}
            start = {pmu: self._written(pmu) for pmu in pmus}
            size = self._trial.write()
            ended, least = time.monotonic(), {pmu: self._written(pmu) - start[pmu] for pmu in pmus}
            while True:
                seconds, is_done = time.monotonic() - ended, True
                for count in session.read().all():
                    pmu, _ = key = names[count.name]
                    before, last = first[count.name].lifetime, seen.get(key)
                    if count.lifetime is None or before is None:
                        seen[key] = Missing(count.reason or first[count.name].reason)
                        continue
                    gained, most = count.lifetime - before, self._written(pmu) - earliest[pmu]
                    is_same = isinstance(last, _Seen) and last.gained == gained
                    at = last.seconds if isinstance(last, _Seen) and is_same else seconds
                    seen[key] = _Seen(gained, least[pmu], most, at, least[pmu] > 1.04 * size)
                    is_done &= gained >= 0.95 * least[pmu] - DATA_UNIT
                if is_done or seconds > _PATIENCE:
                    return seen
                time.sleep(_PAUSE)

    def compare(self, pmu: Pmu, event: str, is_hosts: bool) -> Comparison | Missing:
        seen = self._seen[pmu, event]
        if isinstance(seen, Missing):
            return seen
        if seen.least < 4 * DATA_UNIT:
            return Missing("the kernel counted too little of the write on this controller")
        if not seen.gained:
            return Missing(
                f"the log had not moved {_PATIENCE:g} s after the write, so it is refreshed late",
                f"measure this drive with 'stat --wait-refresh {LONGEST_LAG:g}'",
            )
        # The media get what hosts wrote, less what is still in a buffer, and any amount more.
        low = 0.95 * seen.least - DATA_UNIT if is_hosts else seen.least / 2
        high = 1.02 * seen.most + DATA_UNIT if is_hosts else math.inf
        # A new file system has blocks zeroed in the background, which only the kernel counts.
        if seen.gained < low and self._kernel[pmu].may_overstate_writes and seen.is_shared:
            return Missing("other writes reached the drive meanwhile", "try again when it is idle")
        soon = "at once" if seen.seconds < _PAUSE else f"within {seen.seconds:.2g} s"
        note = f"the log moved {soon} after the write"
        return Comparison(seen.gained, seen.least, "B", allowed=(low, high), note=note)
