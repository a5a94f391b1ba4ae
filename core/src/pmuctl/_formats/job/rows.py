"""`report DIR` with -j or -x: the rows of `stat`, each with its host."""

from __future__ import annotations

from collections.abc import Mapping

from pmuctl._api.readings import Missing
from pmuctl._formats.csv import CsvFormat
from pmuctl._formats.json import JsonFormat
from pmuctl._formats.style import Style
from pmuctl._formats.text import csv_field, to_json
from pmuctl._measure.tick import Raw, Tick
from pmuctl._record.job import Result
from pmuctl._results.figure import Figure, State
from pmuctl._results.job_view import job_row
from pmuctl._results.straggler import Straggler
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

_NO_RANK = Missing("no launcher gave it one")


def result_rows(result: Result, style: Style) -> str:
    """Each phase's, the whole run's, and the job's own figures."""
    views = [view for phase, view in result.views.items() if phase]
    views += [view for view in [result.views.get("")] if view and not view.phase]
    elapsed = result.ended.elapsed_ns if result.views else result.flaw
    own = _view({"job_ranks": result.ranks, "job_elapsed": elapsed}, result.flaw)
    return "".join(_lines(result.host, view, style) for view in views) + _lines(
        result.host, own, style._replace(hide_zero=False)
    )


def straggler_rows(found: Straggler, flaw: Missing | None, style: Style) -> str:
    values = {
        "straggler_rank": _NO_RANK if found.time.rank is None else found.time.rank,
        "straggler_elapsed": found.time.elapsed_ns,
        "straggler_behind": found.behind_ns,
    }
    return _lines(found.time.host, _view(values, flaw), style._replace(hide_zero=False))


def _view(values: Mapping[str, Raw], flaw: Missing | None) -> View:
    rows = [job_row(name)._replace(kind="gauge") for name in values]
    none = [0] * len(rows)
    tick = Tick(0, 0, list(values.values()), none, none, none)
    return View(Table(rows), tick.as_partial(flaw) if flaw else tick)


def _lines(host: str | None, view: View, style: Style) -> str:
    if style.form == "csv":
        return _HostCsv(view.table, style).lines(host, view)
    text = JsonFormat(view.table, style).total(Summary(view, ()))
    opening = f'{{"host" : {to_json(host)}, '
    return "".join(opening + line[1:] for line in text.splitlines(keepends=True))


class _HostCsv(CsvFormat):
    """The host comes first, and the state and the reason last."""

    def lines(self, host: str | None, view: View) -> str:
        self._figures: list[list[Figure]] = []
        lines = self.total(Summary(view, ())).split("\n")[:-1]
        self._figures += [[figure] for figure in self.own_figures(view)]
        separator = self.style.separator
        first = csv_field(host or "", separator)
        return "".join(
            separator.join((first, line, *(csv_field(text, separator) for text in _state(figures))))
            + "\n"
            for line, figures in zip(lines, self._figures, strict=True)
        )

    def event_line(self, stamp: str, number: int, figure: Figure, beside: Figure | None) -> str:
        self._figures.append([figure, beside] if beside else [figure])
        return super().event_line(stamp, number, figure, beside)


def _state(figures: list[Figure]) -> tuple[str, str]:
    """That of a line's figure, or of the metric beside it if that is worse."""
    first, *beside = figures
    state, reasons = first.state, [first.reason]
    for figure in beside if first.value is not None else ():
        if figure.state is State.PARTIAL or (figure.value is not None and state is State.WHOLE):
            state = figure.state
        if figure.reason not in (None, first.reason):
            reasons.append(f"{figure.row.event}: {figure.reason}")
    return state.value, "; ".join(filter(None, reasons))
