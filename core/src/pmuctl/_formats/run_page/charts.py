"""Sorts series into titled charts by subject, and writes what the page's script draws."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._api.text import printable, some_of
from pmuctl._formats import numbers
from pmuctl._formats import page as html
from pmuctl._formats.page import Content, tag
from pmuctl._formats.run_page.amounts import amount, scale_of
from pmuctl._formats.run_page.names import Owners, figure_key, title_of
from pmuctl._formats.words import given_name, reading_order
from pmuctl._results.figure import lasting_notes
from pmuctl._results.quantities import Quantity
from pmuctl._results.series import MOST_SPANS, Charts, Series
from pmuctl._results.subjects import HEADINGS, subject_of

#: A series whose peak is this many times below a neighbour's would lie flat beside it.
_WIDEST_SPAN = 20
_MOST_CHARTS = 200
_MOST_IN_LEGEND = 12
_MOST_NOTES = 4
_DASHES = ("solid", "dash", "dot", "dashdot")
_HINT = "Point at a chart to read all of them at that time. Drag sideways to zoom them all."


class _Chart(NamedTuple):
    title: str
    series: list[Series]
    labels: list[str]
    is_log: bool = False


def section(gathered: Charts, series: Sequence[Series], owners: Owners) -> Content:
    series = _without_repeated_counts(series)
    drawn: list[_Chart] = []
    parts: list[Content] = []
    left_out = 0
    for subject, heading in HEADINGS.items():
        if own := [each for each in series if subject_of(each.quantity.row) == subject]:
            charts = list(_charts([each for each in own if not _folded(each)], owners))
            room = _MOST_CHARTS - len(drawn)
            drawn, left_out = drawn + charts[:room], left_out + len(charts[room:])
            grid = tag("div.charts", [_figure(chart, owners) for chart in charts[:room]])
            is_all = subject == "other" and len(own) == len(series)
            parts += [None if is_all else tag("h3", heading), grid, _folds(own, owners)]
    return [
        tag("h2", "Over time"),
        tag("p.faint.hint", tag("span.on-screen", _HINT), *_limits(gathered, left_out)),
        parts,
        tag("button", "Reset zoom", id="unzoom", hidden="hidden"),
        html.data(_data(gathered, drawn, owners), "figure"),
    ]


def _limits(gathered: Charts, left_out: int) -> Iterator[str]:
    if gathered.ticks_per_bucket > 1:
        yield (
            f" The charts show the least and greatest value of every {gathered.ticks_per_bucket} "
            "ticks, and any gap among them."
        )
    for spans, name in (gathered.phases, "phases"), (gathered.run_starts, "runs"):
        if len(spans) > MOST_SPANS:
            yield f" Over {MOST_SPANS} {name} began, which are too many to mark."
    if left_out:
        yield f" {left_out} more charts are left out; their figures are in the table."


def _without_repeated_counts(series: Sequence[Series]) -> list[Series]:
    """A histogram's count is left out where its source has a counter of the same things."""

    def is_count(each: Series) -> bool:
        return each.quantity.row.value_unit is not None and not each.quantity.statistic

    def outline(each: Series) -> tuple[str, ...]:
        return each.quantity.row.pmu, *(f"{value:.6g}" for value in each.values if value)

    pmus = {each.quantity.row.pmu for each in series if is_count(each)}
    others = {outline(s) for s in series if s.quantity.row.pmu in pmus and not is_count(s)}
    return [each for each in series if not (is_count(each) and outline(each) in others)]


def _folded(series: Series) -> str:
    """What to say of a series in place of drawing it, if that says all."""
    values, row = set(series.values), series.quantity.row
    if not values:
        return "No number throughout"
    has_gaps = any(not why.pending for why in series.reasons)
    if values == {0}:
        return "0 apart from gaps" if has_gaps else "0 throughout"
    if len(values) == 1 and not has_gaps and (bits := numbers.set_bits(max(values), row.bit_names)):
        return f"Set throughout ({', '.join(bits)})"
    return ""


def _folds(series: Sequence[Series], owners: Owners) -> Iterator[Content]:
    kinds: dict[str, dict[tuple[str, str], list[Quantity]]] = {}
    for each in series:
        if kind := _folded(each):
            name = f"{given_name(each.quantity.row)} {each.quantity.statistic}".rstrip()
            reasons = "; ".join(map(str, each.reasons[:_MOST_NOTES]))
            kinds.setdefault(kind, {}).setdefault((name, reasons), []).append(each.quantity)
    for kind, figures in sorted(kinds.items()):
        items = []
        for (name, why), own in figures.items():
            where = owners.listed([each.row for each in own], len(own))
            items.append(tag("li", tag("code", name), where, why and f": {why}"))
        every = [each for own in figures.values() for each in own]
        rows, statistics = [each.row for each in every], [each.statistic for each in every]
        line = f"{kind}: {owners.summed_up(rows, statistics)}"
        yield tag("details.folded", tag("summary", line), tag("ul", items))


def _peak(series: Series) -> float:
    return max(map(abs, series.values))


def _order(series: Series) -> tuple[bool, int]:
    """Plain events are often only what metrics are made of, so they come last."""
    row = series.quantity.row
    return row.kind != "metric" and not series.quantity.statistic, reading_order(row)


def _charts(series: Sequence[Series], owners: Owners) -> Iterator[_Chart]:
    """One for each figure, with a line for each device; one for each histogram's percentiles."""
    groups: dict[tuple[object, ...], list[Series]] = {}
    for each in sorted(series, key=_order):
        row = each.quantity.row
        key = (*figure_key(row), each.quantity.statistic and (row.pmu, row.title))
        groups.setdefault(key, []).append(each)
    for own in groups.values():
        quantity = own[0].quantity
        title = title_of(quantity.row)
        if quantity.statistic:
            title = ", ".join(filter(None, (title, owners.name(quantity.row))))
            is_positive = all(value > 0 for each in own for value in each.values)
            if is_positive and len(_by_size(own)) > 1:
                yield _Chart(title, own, [each.quantity.statistic for each in own], is_log=True)
                continue
            labels = [each.quantity.statistic for each in own]
        else:
            title += ": values" * (quantity.row.value_unit is not None)
            is_power = quantity.is_derived_rate and scale_of(quantity.unit).symbol == "W"
            title += ", as power" if is_power else " per second" * quantity.is_derived_rate
            labels = owners.names([each.quantity.row for each in own])
        for rank, alike in enumerate(_by_size(own)):
            named = title + ", on a smaller scale" * bool(rank)
            yield _Chart(named, [own[at] for at in alike], [labels[at] for at in alike])


def _by_size(series: Sequence[Series]) -> list[list[int]]:
    """Their indexes, in sets that can share an axis."""
    peaks = list(map(_peak, series))
    sets: list[list[int]] = []
    for at in sorted(range(len(series)), key=lambda at: -peaks[at]):
        if not sets or peaks[at] * _WIDEST_SPAN < peaks[sets[-1][0]]:
            sets.append([])
        sets[-1].append(at)
    return [sorted(each) for each in sets]


def _styles(chart: _Chart, owners: Owners) -> Iterator[tuple[str, str]]:
    """Each line's colour and dashes. Lines of one device differ in their dashes."""
    used: list[int] = []
    for at, each in enumerate(chart.series):
        row = each.quantity.row
        if each.quantity.statistic and not owners.name(row):
            yield html.colour(owners.spare(at)), "solid"
        else:
            used.append(owners.number(row))
            yield html.colour(used[-1]), _DASHES[(used.count(used[-1]) - 1) % len(_DASHES)]


def _figure(chart: _Chart, owners: Owners) -> Content:
    quantity = chart.series[0].quantity
    entries: list[Content] = []
    greatest = sorted(range(len(chart.series)), key=lambda at: -_peak(chart.series[at]))
    for at, (colour, dash) in enumerate(_styles(chart, owners)):
        hidden = "" if at in greatest[:_MOST_IN_LEGEND] else "hidden"
        entry = tag(f"i.swatch.{dash}", style=f"color:{colour}"), chart.labels[at], " "
        entries.append(tag("button.entry", entry, tag("output"), hidden=hidden))
    if more := len(entries[_MOST_IN_LEGEND:]):
        entries.append(tag("button.more.faint.on-screen", f"and {more} more"))
    about = "logarithmic scale" if chart.is_log else quantity.description
    name = given_name(quantity.row)
    code = [] if chart.title.startswith(name) else [tag("code", name), " · " * bool(about)]
    notes = list(_notes(chart))
    notes[_MOST_NOTES:] = [f"And {len(notes) - _MOST_NOTES} more."] * bool(notes[_MOST_NOTES:])
    return tag(
        "figure",
        tag("figcaption", tag("b", chart.title), " ", tag("small", code, about)),
        tag("div.plot"),
        tag("div.legend.timed", entries),
        [tag("p.faint", note) for note in notes],
    )


def _notes(chart: _Chart) -> Iterator[str]:
    """Why its lines have gaps, and what else a reader must know of them."""
    said: dict[tuple[str, str], list[str]] = {}
    for each, label in zip(chart.series, chart.labels, strict=True):
        for note in lasting_notes(each.quantity.row):
            kind = "Narrowed" if note.why else "Note"
            said.setdefault((kind, str(note.why or note.label)), []).append(label)
    if doubt := max(each.uncertainty for each in chart.series):
        much = amount(doubt, chart.series[0].quantity.unit) if doubt < math.inf else "any amount"
        pairs = zip(chart.series, chart.labels, strict=True)
        said["Uncertain points", f"by up to {much}"] = [n for s, n in pairs if s.uncertainty]
    for each, label in zip(chart.series, chart.labels, strict=True):
        if reasons := [why.reason for why in each.reasons[:_MOST_NOTES]]:
            said.setdefault(("Gaps", "; ".join(reasons)), []).append(label)
    for (kind, text), labels in said.items():
        is_of_all = len(labels) == len(chart.labels)
        yield f"{kind}{'' if is_of_all else f' in {some_of(labels)}'}: {text}"


def _data(gathered: Charts, charts: Sequence[_Chart], owners: Owners) -> dict[str, Any]:
    start, length = gathered.first, max(gathered.latest - gathered.first, 1e-6)
    # Enough digits to tell the ticks apart.
    decimals = max(3, math.ceil(math.log10(100 * gathered.ticks / length)))
    traces = [
        {
            "name": printable(f"{each.quantity.row.title} {each.quantity.statistic}".rstrip()),
            "chart": number,
            "colour": colour,
            "dash": dash,
            "steps": each.quantity.is_over_window and gathered.ticks_per_bucket == 1,
            "start": round(each.start, decimals),
            "x": [round(time, decimals) for time, _ in each.points],
            "y": [None if isinstance(y, Missing) else float(f"{y:.7g}") for _, y in each.points],
            "peak": max(each.values),
            "uncertainty": min(each.uncertainty, 1e300),
        }
        for number, chart in enumerate(charts)
        for each, (colour, dash) in zip(chart.series, _styles(chart, owners), strict=True)
    ]
    scales = [scale_of(chart.series[0].quantity.unit) for chart in charts]
    phases, runs = gathered.phases, gathered.run_starts
    return {
        "data": traces,
        "charts": [
            {"scale": scale._asdict(), "log": chart.is_log, "fromZero": scale.symbol != "°C"}
            for chart, scale in zip(charts, scales, strict=True)
        ],
        "range": [start, start + length],
        "phases": [(printable(name), *ends) for name, *ends in phases if not phases[MOST_SPANS:]],
        "runs": runs if 1 < len(runs) <= MOST_SPANS else [],
    }
