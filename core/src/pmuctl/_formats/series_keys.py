"""What tells one figure from another in tables and traces: its own name, and its device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from pmuctl._formats.words import given_name
from pmuctl._measure.rows import Row
from pmuctl._perf import DURATION
from pmuctl._results.physical import by_pmu, physical_devices
from pmuctl._results.table import Table
from pmuctl._results.view import STATISTICS


class SeriesKey(NamedTuple):
    #: Its row in the table.
    number: int
    #: Which of a histogram's statistics it is, or nothing for the row's own figure.
    statistic: str
    #: The same on every device and machine.
    name: str
    #: A physical device, a CPU or a thread; may be empty.
    device: str
    unit: str


class SeriesKeys:
    """No two series of a table have one name and device, and none changes them as rows join.

    `process` names the one of a job whose table it is. The events `of_machine` are not its own.
    """

    def __init__(self, process: str = "", of_machine: Container[int] = ()) -> None:
        self._process, self._of_machine = process, of_machine
        self._known: dict[tuple[object, ...], tuple[str, str]] = {}
        self._taken: set[tuple[str, str]] = set()
        self._latest: tuple[Table | None, list[SeriesKey]] = None, []

    def of(self, table: Table) -> list[SeriesKey]:
        if table is not self._latest[0]:
            self._latest = table, list(self._with_statistics(table, list(self._of_rows(table))))
        return self._latest[1]

    def _of_rows(self, table: Table) -> Iterator[SeriesKey]:
        devices = _device_names(table.rows)
        seen: Counter[tuple[object, ...]] = Counter()
        for number in table.shown:
            row = table.rows[number]
            same = row.name, row.pmu, row.place, row.cgroup, row.kind == "metric"
            seen[same] += 1  # an event may be asked for twice
            identity = *same, seen[same]
            if identity not in self._known:
                device = devices.get(row.pmu, "") if row.sources == 1 else ""
                # Only its PMU tells `cpu_core/cycles/` from `cpu_atom/cycles/`.
                is_of_machine = row.pmu == row.plugin or (row.scope, row.sources) == ("device", 1)
                name = _bare_name(row) if device or is_of_machine else row.name
                process = self._process if self._process and self._is_own(table, number) else ""
                where = " ".join(filter(None, (device, process, table.places.get(number))))
                self._known[identity] = self._free(f"{name} {row.cgroup}".rstrip(), where)
            yield SeriesKey(number, "", *self._known[identity], row.unit)

    def _is_own(self, table: Table, number: int) -> bool:
        rows = [n for n in table.input_rows(number) if table.events[n].event != DURATION]
        is_shared = bool(rows) and all(n in self._of_machine for n in rows)
        return not (is_shared or table.rows[number].scope == "device")

    def _free(self, name: str, device: str) -> tuple[str, str]:
        key, count = (name, device), 1
        while key in self._taken:
            count += 1
            key = f"{name} #{count}", device
        self._taken.add(key)
        return key

    def _with_statistics(self, table: Table, keys: list[SeriesKey]) -> Iterator[SeriesKey]:
        for key in keys:
            yield key
            if (unit := table.rows[key.number].value_unit) is not None:
                for statistic in STATISTICS:
                    name = f"{statistic}({key.name})"
                    if (name, key.device) not in self._taken:  # as by -M with just this
                        yield key._replace(statistic=statistic, name=name, unit=unit)


def _device_names(rows: list[Row]) -> dict[str, str]:
    """By PMU. Where a plugin has several on one device, each is `DEVICE/PART`."""
    plugins = {row.pmu: row.plugin for row in reversed(rows)}
    names = {}
    for pmu, device in by_pmu(physical_devices(rows)).items():
        is_part = sum(plugins[other] == plugins[pmu] for other in device.parts) > 1
        names[pmu] = f"{device.name}/{device.parts[pmu]}" if is_part else device.name
    return names


def _bare_name(row: Row) -> str:
    """`block_sda/disk_reads/` is `disk_reads`. `event/term/` names no PMU, and stays."""
    head, _, rest = row.name.partition("/")
    has_pmu = f"_{row.pmu}".endswith(f"_{head}") or rest.startswith(row.event)
    return given_name(row) if has_pmu else row.name
