"""What the page calls figures and their devices, and the colour that each device keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pmuctl._api.text import some_of
from pmuctl._formats import page as html
from pmuctl._formats.words import given_name, words
from pmuctl._measure.rows import Row
from pmuctl._results.physical import by_pmu, physical_devices
from pmuctl._results.subjects import subject_of

_MOST_CLAUSES = 3


def title_of(row: Row) -> str:
    text = words(row)
    return text if text == given_name(row) else text[:1].upper() + text[1:]


def figure_key(row: Row) -> tuple[str, ...]:
    """Equal for one figure's rows of several devices or CPUs."""
    return subject_of(row), given_name(row), row.unit, row.public_kind


class Owners:
    """The devices, CPUs, threads and cgroups that rows are of."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.devices = physical_devices(rows)
        self._by_pmu = by_pmu(self.devices)
        # The first colour is for what belongs to the work as a whole.
        names = ["", *(device.name for device in self.devices), *map(self.name, rows)]
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self._pmus: dict[tuple[str, str], set[str]] = {}
        for row in rows:
            self._pmus.setdefault((given_name(row), self.name(row)), set()).add(row.pmu)

    def name(self, row: Row) -> str:
        """Empty for a row of the work or the machine as a whole."""
        if device := self._by_pmu.get(row.pmu):
            return " ".join(filter(None, (device.name, row.cgroup)))
        is_one_of_several = row.pmu not in row.plugin and row.name.startswith(f"{row.pmu}/")
        place = row.place if row.scope != "device" else ""
        return " ".join(filter(None, (place, row.pmu * is_one_of_several, row.cgroup)))

    def names(self, rows: Sequence[Row]) -> list[str]:
        """For one figure's rows: where two have one device, their parts of it are named."""
        names = list(map(self.name, rows))
        uses = Counter(names)
        return [
            name if uses[name] == 1 else self._part(row)
            for row, name in zip(rows, names, strict=True)
        ]

    def _part(self, row: Row) -> str:
        if device := self._by_pmu.get(row.pmu):
            return f"{device.parts[row.pmu]} {row.cgroup}".strip()
        return self.name(row) or row.pmu

    def number(self, row: Row) -> int:
        """That of its colour."""
        return self._numbers.get(self.name(row), 0)

    def keyed(self, name: str) -> html.Markup:
        """The name, after a sample of its colour."""
        return html.tag("span", html.swatch(self._numbers[name]), name)

    def exact_name(self, row: Row) -> str:
        """Its part of a device is named, where other parts have that figure too."""
        pmus = self._pmus.get((given_name(row), self.name(row)), ())
        return self._part(row) if len(pmus) > 1 else self.name(row)

    def listed(self, rows: Sequence[Row], most: int) -> str:
        """As in " on sda, sdb"; empty if none of the rows has an owner."""
        names = dict.fromkeys(filter(None, map(self.exact_name, sorted(rows, key=self.number))))
        return f" on {some_of(list(names), most)}" if names else ""

    def summed_up(self, rows: Sequence[Row], statistics: Sequence[str] = ()) -> str:
        """A line that stands for the rows, or for a statistic of each, and names only true pairs.

        As in "Read, Written on sda; Read on sdb; and 4 more".
        """
        by_title: dict[tuple[str, bool], dict[str, Row]] = {}
        for row, statistic in zip(rows, statistics or [""] * len(rows), strict=True):
            title, owner = f"{title_of(row)} {statistic}".rstrip(), self.exact_name(row)
            by_title.setdefault((title, bool(owner)), {})[owner] = row
        alike: dict[frozenset[str], tuple[list[str], list[Row]]] = {}
        for (title, _), own in by_title.items():
            alike.setdefault(frozenset(own), ([], list(own.values())))[0].append(title)
        groups = list(alike.values())
        clauses = [some_of(titles, 3) + self.listed(own, 6) for titles, own in groups]
        if more := sum(len(titles) * len(own) for titles, own in groups[_MOST_CLAUSES:]):
            clauses[_MOST_CLAUSES:] = [f"and {more} more"]
        return "; ".join(clauses)

    def spare(self, number: int) -> int:
        """That of a colour which no device has."""
        return len(self._numbers) + number - 1 if number else 0
