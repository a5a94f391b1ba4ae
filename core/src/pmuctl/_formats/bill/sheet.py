"""Where each row of a table stands: under which subject, and in which device's row and column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pmuctl._api.text import printable
from pmuctl._formats.words import given_name, reading_order, words
from pmuctl._measure.rows import Row
from pmuctl._metrics.compute import BoundMetric
from pmuctl._results.physical import PhysicalDevice, by_pmu, physical_devices, plugin_of
from pmuctl._results.subjects import ORDER, subject_of
from pmuctl._results.table import Table
from pmuctl._results.warnings import can_warn


class Owner(NamedTuple):
    """A device or else a CPU, a thread or a cgroup."""

    name: str
    model: str
    redundant: bool
    #: By part, such as a namespace, and under "" for the whole: the row in each column.
    parts: dict[str, dict[int, int]]
    #: The rows that are shown only when they warn.
    watched: list[int]

    @property
    def shown(self) -> list[int]:
        return [number for cells in self.parts.values() for number in cells.values()]


class Grid(NamedTuple):
    #: What its owners are.
    kind: str
    columns: list[str]
    owners: list[Owner]


class Section(NamedTuple):
    subject: str
    #: The rows of no device, CPU or thread.
    loose: list[int]
    grids: list[Grid]


class Sheet:
    def __init__(self, table: Table, aggregation: str, *, of_intervals: bool = False) -> None:
        self.table = table
        self._aggregation = aggregation
        devices = physical_devices(table.rows)
        self._order = {device.name: at for at, device in enumerate(devices)}
        self._devices = by_pmu(devices)
        self._plugins = {row.pmu: plugin_of(row) for row in reversed(table.rows)}
        self._has_cgroups = len({row.cgroup for row in table.rows} - {""}) > 1
        #: The events that were read for the overview's sake, and stand in no other output.
        self.vitals = self._vitals()
        numbers = self._chosen()
        if of_intervals:
            numbers = [number for number in numbers if self._is_of_intervals(number)]
        #: By row: what it is called.
        self.labels = {number: self._label(number) for number in numbers}
        #: By row: its device's name.
        self.owners: dict[int, str] = {}
        by_subject: dict[str, list[int]] = {}
        for number in sorted(numbers, key=self._rank):
            device = self._device(number)
            subject = device.subject if device else subject_of(table.rows[number])
            by_subject.setdefault(subject, []).append(number)
        self.sections = [self._section(s, by_subject[s]) for s in ORDER if s in by_subject]

    def is_overview(self, number: int) -> bool:
        """Whether it is shown though the user did not name it."""
        metric = self.table.metric(number)
        return metric.formula.overview if metric else self.table.rows[number].hidden

    def inputs(self, number: int) -> list[Row]:
        return [self.table.rows[each] for each in self.table.input_rows(number)]

    def _vitals(self) -> list[int]:
        used = _inputs([*self.table.metrics, *self.table.rules])
        return [
            number
            for number, row in enumerate(self.table.events)
            if row.hidden and not (row.failure or number in used) and self._device(number)
            if row.unit == "'C" or can_warn(row)
        ]

    def _chosen(self) -> list[int]:
        """An event that was not asked for gives way to the overview, or to a device's metrics."""
        table, rows = self.table, self.table.rows
        named = _inputs(
            each
            for each in table.metrics
            if not (each.formula.overview or each.formula.hides_events)
        )
        told = _inputs(each for each in table.metrics if each.formula.overview)
        implied = set(filter(self._device, named)) | (told & (named | _inputs(table.rules)))
        shown = [number for number in table.shown if number not in implied or rows[number].asked]
        return [*shown, *(n for n in self.vitals if rows[n].unit == "'C")]

    def _is_of_intervals(self, number: int) -> bool:
        """An interval's time stands before it."""
        metric = self.table.metric(number)
        if metric is None:
            return True
        is_time = metric.formula.overview and subject_of(metric.row) == "time"
        return not (is_time or metric.program.over_time)

    def _rank(self, number: int) -> tuple[bool, int]:
        is_overview = self.is_overview(number)
        return not is_overview, reading_order(self.table.rows[number]) if is_overview else 0

    def _label(self, number: int) -> str:
        """What the user named keeps its name."""
        row, metric = self.table.rows[number], self.table.metric(number)
        is_named = metric.formula.typed if metric else not row.hidden
        return printable(given_name(row) if is_named else words(row))

    def _device(self, number: int) -> PhysicalDevice | None:
        """A server's figures are too many for columns, and a histogram is too wide for one."""
        row = self.table.rows[number]
        device = self._devices.get(row.pmu)
        return device if device and device.subject != "work" and row.value_unit is None else None

    def _site(self, number: int) -> str:
        """Its CPU or thread and, among several, its cgroup; empty if it is not split by those."""
        row = self.table.rows[number]
        place = row.place if any(each.per_cpu for each in self.inputs(number)) else ""
        return printable(f"{place} {row.cgroup * self._has_cgroups}".strip())

    def _section(self, subject: str, numbers: list[int]) -> Section:
        of_devices = [number for number in numbers if self._device(number)]
        rest = [number for number in numbers if not self._device(number)]
        of_sites = [number for number in rest if self._site(number)]
        kind = {"global": "cgroup", "cpu": "CPU"}.get(self._aggregation, self._aggregation)
        grids = [self._grid(kind, of_sites), self._grid("device", of_devices)]
        loose = self._loose([number for number in rest if not self._site(number)])
        return Section(subject, loose, [grid for grid in grids if grid.owners])

    def _loose(self, numbers: list[int]) -> list[int]:
        rows, labels = self.table.rows, self.labels
        kept, told = [], set()
        for number in numbers:
            row = rows[number]
            # A cgroup's accounts and the kernel's counters both tell its CPU time.
            if row.cgroup and subject_of(row) == "cpu" and self.is_overview(number):
                if labels[number] in told:
                    del labels[number]
                    continue
                told.update([] if row.failure else [labels[number]])
            kept.append(number)
        uses = Counter(labels[number] for number in kept)
        labels.update({n: printable(rows[n].name) for n in kept if uses[labels[n]] > 1})
        return kept

    def _grid(self, kind: str, numbers: Sequence[int]) -> Grid:
        rows, owners = self.table.rows, dict[tuple[int, str], Owner]()
        columns: dict[tuple[str, str, int], int] = {}
        labels: list[str] = []
        repeats = Counter[object]()
        for number in numbers:
            row, device, site = rows[number], self._device(number), self._site(number)
            key = (self._order[device.name], "") if device else (0, site)
            if key not in owners:
                owners[key] = (
                    self._owner(device) if device else Owner(site, "", False, {"": {}}, [])
                )
            part = f"{self._part(device, row)} {site}".strip() if device else ""
            name = (given_name(row) if device else row.name), row.unit
            repeats[key, part, name] += 1  # the same event may be asked for twice
            column = columns.setdefault((*name, repeats[key, part, name]), len(columns))
            labels += [self.labels[number]] * (column == len(labels))
            owners[key].parts.setdefault(part, {})[column] = number
            if device:
                self.owners[number] = part or owners[key].name
        uses = Counter(labels)
        labels = [
            label if uses[label] == 1 else printable(name)
            for label, (name, *_) in zip(labels, columns, strict=True)
        ]
        ordered = [owners[key] for key in sorted(owners, key=lambda key: key[0])]
        for owner in ordered:
            for cells in owner.parts.values():
                self.labels.update({number: labels[column] for column, number in cells.items()})
        return Grid(kind, labels, sorted(ordered, key=lambda owner: owner.redundant))

    def _owner(self, device: PhysicalDevice) -> Owner:
        watched = [
            number
            for number, row in enumerate(self.table.events)
            if row.pmu in device.parts and can_warn(row)
            if not row.failure and number not in self.labels
        ]
        name = printable(device.name)
        self.owners.update(dict.fromkeys(watched, name))
        return Owner(name, printable(device.model), device.redundant, {"": {}}, watched)

    def _part(self, device: PhysicalDevice, row: Row) -> str:
        """Empty unless its plugin has several PMUs of the device, whose figures must stay apart."""
        plugins = self._plugins
        siblings = [pmu for pmu in device.parts if plugins[pmu] == plugins[row.pmu]]
        return printable(device.parts[row.pmu]) if siblings[1:] else ""


def _inputs(metrics: Iterable[BoundMetric]) -> set[int]:
    return {number for metric in metrics for number in metric.input_rows}
