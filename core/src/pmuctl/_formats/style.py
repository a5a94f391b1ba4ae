"""What the formats of `stat` have in common."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._formats.template import Form, Template
from pmuctl._measure.rows import Aggregation, Row
from pmuctl._measure.tick import CAUGHT_UP, IDLE, Tick
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Figure, Outcome

#: The aggregations whose rows say how many counters they add up.
COUNTED_PLACES = ("core", "die", "socket", "node")


class Style(NamedTuple):
    #: `human`, `csv` or `json`.
    form: str = "human"
    separator: str = ","
    aggregation: Aggregation = "global"
    intervals: bool = False
    repeats: bool = False
    cgroups: bool = False
    metric_only: bool = False
    hide_zero: bool = False
    #: Whether CSV totals begin with the word `summary`.
    summary_column: bool = False
    #: Whether to group thousands; None leaves it to the locale.
    big_numbers: bool | None = None
    unicode: bool = False


class Footer(NamedTuple):
    """What frames the totals for people."""

    title: str
    #: Each run's elapsed nanoseconds.
    elapsed: Sequence[int]
    #: The command's user and system seconds.
    cpu_seconds: Sequence[float] | None = None


class Printer:
    """Works the formats of a sheet's rows out once, and then renders its ticks."""

    shows_times = True

    def __init__(self, sheet: Sheet, style: Style) -> None:
        self.style = style
        self.rows = sheet.rows
        self.figures = sheet.figures
        #: The figure that is shown beside each row, by their numbers.
        self.beside = {f.anchor: n for n, f in enumerate(sheet.figures) if f.anchor is not None}
        self._visible = [number for number, row in enumerate(sheet.rows) if not row.hidden]

    def interval(self, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        raise NotImplementedError

    def total(self, tick: Tick, outcomes: Sequence[Outcome], footer: Footer) -> str:
        raise NotImplementedError

    def event_line(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome], number: int) -> str:
        raise NotImplementedError

    def form(self, number: int) -> Form | None:
        """The shape that `event_line` has for the row at every ordinary tick, if it has one."""
        return None

    def event_lines(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        style = self.style
        line = functools.partial(self.event_line, stamp, tick, outcomes)
        if style.intervals and tick.is_ordinary and not (style.hide_zero or style.repeats):
            return self._template.fill(stamp, tick, line)
        left_out = (None, 0, IDLE) if style.hide_zero else (None,)
        return "".join(line(row) for row in self._visible if tick.raws[row] not in left_out)

    @functools.cached_property
    def _template(self) -> Template:
        return Template({row: self.form(row) for row in self._visible}, timed=self.shows_times)

    def own_rows(self, outcomes: Sequence[Outcome]) -> Iterator[tuple[Figure, Outcome]]:
        """The figures that are rows of their own and are due at this tick."""
        for figure, outcome in zip(self.figures, outcomes, strict=True):
            if figure.anchor is None and outcome.value is not None:
                yield figure, outcome


def metric_unit(figure: Figure, name: str | None = None) -> str:
    """perf's text beside a figure: its unit, two spaces and its name."""
    return f"{figure.formula.unit}  {name or figure.formula.name}".lstrip()


def partial_reason(why: Missing) -> str:
    return str(why) if why == CAUGHT_UP else f"partial: {why}"


def reason_of(value: object, partial: Missing | None, row: Row) -> str | None:
    """Why there is no number, or what to know about the number."""
    if isinstance(value, Missing):
        return str(value)
    return row.caveat if partial is None else partial_reason(partial)
