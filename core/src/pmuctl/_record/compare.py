"""Compares the totals of two recordings, row by row."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP
from pmuctl._measure.totals import mean_and_error
from pmuctl._record.replay import CUT_OFF, RunEnd, RunStart
from pmuctl._record.series import title

ELAPSED = Row("elapsed", "elapsed", "", unit="s", kind="metric", scope="target")
# Student's t for 95%, two-sided, by degrees of freedom from 1.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)

#: A row's title and unit, and which of the rows with those it is.
_Key = tuple[str, str, int]


def t_95(freedom: float) -> float:
    """Between whole degrees it takes the lower, which errs towards a wider interval."""
    whole = max(int(freedom + 1e-9), 1)
    if whole <= len(_T_95):
        return _T_95[whole - 1]
    return 1.95996 + 2.3723 / whole + 2.8225 / whole**2 + 2.556 / whole**3  # Cornish-Fisher


class Sample:
    """One row's value in each run of a recording."""

    def __init__(self, row: Row, identity: str) -> None:
        self.row = row
        self.identity = identity
        self.values: list[float] = []
        #: Why some run has no whole number.
        self.why: Missing | None = None

    @property
    def mean(self) -> float | None:
        return None if self.why else mean_and_error(self.values)[0]

    @property
    def margin(self) -> float | None:
        """Half the width of the mean's 95% confidence interval."""
        if self.why or len(self.values) < 2:
            return None
        return t_95(len(self.values) - 1) * mean_and_error(self.values)[1]


class Side:
    """The runs of one recording."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.samples: dict[_Key, Sample] = {}
        self.statuses: set[int | None] = set()
        self.runs = 0

    def add(self, start: RunStart, end: RunEnd) -> None:
        self.runs += 1
        self.statuses.add(end.end.status if end.end else None)
        identities = {each.pmu: f"{each.plugin} {each.identity}" for each in start.setup.devices}
        seen: Counter[tuple[str, str]] = Counter()
        for row, value, partial in _totals(start, end):
            seen[title(row), row.unit] += 1  # a name may stand twice, with different filters
            key = title(row), row.unit, seen[title(row), row.unit]
            identity = identities.get(row.pmu, "") if row.scope == "device" else ""
            sample = self.samples.setdefault(key, Sample(row, identity))
            if isinstance(value, Missing) or partial not in (None, CAUGHT_UP):
                sample.why = value if isinstance(value, Missing) else partial
            else:
                sample.values.append(value)
        for sample in self.samples.values():
            if sample.why is None and len(sample.values) < self.runs:
                sample.why = Missing("it is not in every run")


def _totals(start: RunStart, end: RunEnd) -> Iterator[tuple[Row, float | Missing, Missing | None]]:
    sheet, total = start.sheet, end.total
    for number, (row, raw) in enumerate(zip(sheet.rows, total.raws, strict=True)):
        if raw is not None and not row.hidden:
            value = raw if isinstance(raw, Missing) else scaler(row.scale, row.offset)(raw)
            yield row, value, total.partial.get(number)
    for figure, (result, partial, _) in zip(sheet.figures, sheet.outcomes(total), strict=True):
        if result is not None:
            yield figure.row, result, partial
    yield ELAPSED, end.elapsed_ns / 1e9, None if end.end else CUT_OFF


class Change(NamedTuple):
    row: Row
    before: Sample | None
    after: Sample | None
    #: Why there is no difference to show.
    reason: str | None = None
    difference: float | None = None
    #: Half the width of the difference's 95% confidence interval, by Welch's method.
    margin: float | None = None

    def percent(self, amount: float | None) -> float | None:
        """`amount` as a percentage of the first mean. Of a mean of 0, only 0 has one."""
        base = self.before.mean if self.before else None
        if amount is None or base is None or (amount and not base):
            return None
        return 100 * amount / abs(base) if amount else 0.0


def compare(before: Side, after: Side) -> list[Change]:
    """A device's rows are paired by its identity and, failing that, by their names."""
    partners: dict[_Key, _Key] = {}
    ours, theirs = _by_identity(before), _by_identity(after)
    partners.update({key: theirs[mark] for mark, key in ours.items() if mark in theirs})
    free = after.samples.keys() - partners.values()
    partners.update({key: key for key in before.samples if key not in partners and key in free})
    pairs = [
        (sample, after.samples[partners[key]] if key in partners else None)
        for key, sample in before.samples.items()
    ]
    paired = set(partners.values())
    only_after = [(None, sample) for key, sample in after.samples.items() if key not in paired]
    changes = [_change(*pair, before.path, after.path) for pair in (*pairs, *only_after)]
    return sorted(changes, key=lambda change: change.row is ELAPSED)


def _by_identity(side: Side) -> dict[object, _Key]:
    marks = {}
    for key, sample in side.samples.items():
        if sample.identity:
            row = sample.row
            terms = row.name.partition("/")[2].partition(",")[2]
            marks[key] = sample.identity, row.event, terms, row.unit
    repeats = Counter(marks.values())
    return {mark: key for key, mark in marks.items() if repeats[mark] == 1}


def _change(before: Sample | None, after: Sample | None, *paths: str) -> Change:
    row = next(sample.row for sample in (before, after) if sample)
    for sample, path in zip((before, after), paths, strict=True):
        if sample is None or sample.why:
            why = f"in {path}: {sample.why}" if sample else f"it is not in {path}"
            return Change(row, before, after, why)
    assert before is not None and after is not None
    difference = mean_and_error(after.values)[0] - mean_and_error(before.values)[0]
    return Change(row, before, after, None, difference, _welch(before.values, after.values))


def _welch(*samples: Sequence[float]) -> float | None:
    if min(map(len, samples)) < 2:
        return None
    errors = [mean_and_error(sample)[1] for sample in samples]
    if not (error := math.hypot(*errors)):
        return 0.0
    shares = sum((e / error) ** 4 / (len(s) - 1) for e, s in zip(errors, samples, strict=True))
    return t_95(1 / shares) * error
