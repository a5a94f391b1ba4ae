"""A number with all that it knows: its window, its bounds and its state."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import Levels


class State(enum.Enum):
    WHOLE = "whole"
    #: It counts less than was asked for, such as only user space.
    NARROWED = "narrowed"
    #: A stretch of the time is left out.
    PARTIAL = "partial"
    MISSING = "missing"
    #: There is no number, and none was to be expected: the target slept, or counting was off.
    IDLE = "idle"


class Note(NamedTuple):
    """Something that a reader must know so as not to mistake a number."""

    #: `partial`, `narrowed`, `uncertain`, `window`, `age` or `caveat`.
    kind: str
    #: A few words, to stand beside the number.
    label: str
    #: The cause. It has no figures, so it is the same at each tick.
    why: Missing | None = None

    def __str__(self) -> str:
        return f"{self.label}: {self.why}" if self.why else self.label


class Figure(NamedTuple):
    row: Row
    state: State
    #: In the row's unit; None if there is none.
    value: float | None = None
    #: Why there is none.
    missing: Missing | None = None
    notes: tuple[Note, ...] = ()
    #: The time that it covers.
    window_ns: int = 0
    #: What a rate or a ratio may truly be, if that is not just `value`.
    bounds: tuple[float, float] | None = None
    #: How far those are from `value`, if that is more than 5% of it.
    uncertainty: float | None = None
    #: An event's value before scaling.
    raw: float | None = None
    #: Its source's own times. A metric's are its window, unless that spans several ticks.
    enabled: int = 0
    running: int = 0
    #: A gauge's least, mean and greatest raw reading, if it had several.
    range: Levels | None = None
    #: Over several runs: the standard error of `value`.
    error: float | None = None
    #: The most seconds by which its readings may lag, if its source may refresh them late.
    age: float | None = None
    #: Whether its source gave floats.
    is_float: bool = False
    #: Whether it rests on a quantile, so that `bounds` are those of buckets.
    is_bucketed: bool = False
    #: A histogram's `mean` and percentiles, each with its bounds.
    statistics: Mapping[str, tuple[float, float, float] | Missing] | None = None

    @property
    def seconds(self) -> float:
        return self.window_ns / 1e9

    @property
    def reason(self) -> str | None:
        """Why there is no number, or what to know about the number."""
        if self.missing is not None:
            return str(self.missing)
        return "; ".join(map(str, self.notes)) or None

    @property
    def relative_error(self) -> float:
        return self.error / abs(self.value) if self.error and self.value else 0.0

    @property
    def levels(self) -> tuple[float, float | None, float] | None:
        """Its `range`, in the row's unit."""
        if self.range is None:
            return None
        scaled, (least, mean, greatest) = scaler(self.row.scale, self.row.offset), self.range
        return scaled(least), None if mean is None else scaled(mean), scaled(greatest)

    @property
    def extremes(self) -> tuple[float, float] | None:
        """A gauge's least and greatest reading, even if its last failed. Any other value twice."""
        if (levels := self.levels) is None:
            return None if self.value is None else (self.value, self.value)
        least, greatest = sorted((levels[0], levels[2]))
        return least, greatest

    def cause(self, kind: str) -> Missing | None:
        return next((note.why for note in self.notes if note.kind == kind), None)


def lasting_notes(row: Row) -> tuple[Note, ...]:
    """Those that hold for each of a row's numbers."""
    narrowed = (Note("narrowed", "narrowed", row.narrowed),) if row.narrowed else ()
    return (*narrowed, Note("caveat", row.caveat)) if row.caveat else narrowed


def state_of(notes: tuple[Note, ...]) -> State:
    """That of a figure with a number."""
    kinds = [note.kind for note in notes]
    if "partial" in kinds:
        return State.PARTIAL
    return State.NARROWED if "narrowed" in kinds else State.WHOLE
