"""The few figures of a run that people look for first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._formats.page import Content, tag
from pmuctl._formats.run_page.amounts import amount, exactly, remarks
from pmuctl._formats.run_page.names import Owners, figure_key, title_of
from pmuctl._formats.words import reading_order
from pmuctl._metrics.operations import ZERO_DIVISOR
from pmuctl._results.figure import Figure, State
from pmuctl._results.quantities import is_time, meaning
from pmuctl._results.subjects import HEADINGS, ORDER, subject_of
from pmuctl._results.table import Table
from pmuctl._results.view import TOLERANCE, View

_MOST_TILES = 12


def tiles(total: View, owners: Owners) -> Content:
    """What the user defined or gated comes first. Then the subjects take turns."""
    table, asked = total.table, _asked_for(total.table)

    def rank(number: int) -> tuple[bool, int, bool]:
        row = table.rows[number]
        return number not in asked, reading_order(row), row.public_kind in ("counter", "gauge")

    groups: dict[object, list[Figure]] = {}
    said, first = set(), set()
    for number in sorted(table.shown, key=rank):
        figure, key = total.figure(number), meaning(table, number)
        if figure is None or figure.row.bit_names or is_time(table, number):
            continue
        if key not in said or number in asked:
            groups.setdefault(figure_key(figure.row), []).append(figure)
            said |= {key} if figure.extremes else set()
            first |= {figure_key(figure.row)} if number in asked else set()
    wanted, others = [], []
    for key, own in groups.items():
        numbers = [number for each in own for number in each.extremes or ()]
        if numbers and key in first:
            wanted.append(own)
        elif any(numbers):
            others.append(own)
    chosen = {id(own) for own in (wanted + _in_turns(others, owners))[:_MOST_TILES]}
    shown = [own for own in groups.values() if id(own) in chosen]
    shown.sort(key=lambda own: ORDER.index(subject_of(own[0].row)))
    return tag("div.tiles", [_tile(own, owners) for own in shown], id="headline")


def _in_turns(groups: Sequence[list[Figure]], owners: Owners) -> list[list[Figure]]:
    """One of each subject, then another, and so on. What devices counted goes first."""
    turns: Counter[str] = Counter()
    places = []
    for own in sorted(groups, key=lambda own: not owners.name(own[0].row)):
        turns[subject := subject_of(own[0].row)] += 1
        places.append((turns[subject], own))
    return [own for _, own in sorted(places, key=lambda place: place[0])]


def _asked_for(table: Table) -> set[int]:
    found = {n for n in table.shown if (metric := table.metric(n)) and metric.formula.typed}
    for rule in table.rules:
        found.update(number for name in rule.program.named for number in table.find(name))
        found.update(row for row in rule.input_rows if table.events[row].value_unit is not None)
    return found


def _p99(figure: Figure) -> tuple[float, float, float] | None:
    p99 = (figure.statistics or {}).get("p99")
    return None if isinstance(p99, Missing) else p99


def _size(figure: Figure) -> tuple[bool, float]:
    p99 = _p99(figure)
    return bool(p99), p99[0] if p99 else max(figure.extremes or (0,))


def _tile(figures: Sequence[Figure], owners: Owners) -> Content:
    """Devices' figures may not be added up, so the greatest stands for them."""
    counted = [each for each in figures if each.extremes]
    figure = max(counted, key=_size)
    row, (title, value, more) = figure.row, _texts(figure)
    owner = owners.exact_name(row) + f", the greatest of {len(counted)}" * (len(counted) > 1)
    subject = HEADINGS[subject_of(row)] * (subject_of(row) != "other")
    doubts = list(_doubts(figure, figures, owners))
    labels, reasons = ("; ".join(dict.fromkeys(d[at] for d in doubts if d[at])) for at in (0, 1))
    is_value = not _p99(figure) and figure.value == _size(figure)[1]
    return tag(
        "div.tile",
        tag("span", title),
        tag("b", value, title=exactly(figure) if is_value else ""),
        tag("small", "; ".join(filter(None, (owner, row.source, *more))) or subject),
        labels and tag("span.badge.doubt", labels, title=reasons),
    )


def _texts(figure: Figure) -> tuple[str, str, list[str]]:
    """The title, the value and the remarks, none of which repeats another."""
    row, title, (least, greatest) = figure.row, title_of(figure.row), figure.extremes or (0, 0)
    if p99 := _p99(figure):
        ends = p99[1:] if p99[2] - p99[1] > TOLERANCE * abs(p99[0]) else p99[:1]
        rest = {name: each for name, each in (figure.statistics or {}).items() if name != "p99"}
        value = " to ".join(amount(each, row.value_unit or "") for each in ends)
        return f"{title}, p99", value, remarks(figure._replace(statistics=rest))
    value, more = amount(greatest, row.unit), remarks(figure._replace(range=None))
    if row.unit in title.split():
        value = value.removesuffix(f" {row.unit}")
    if least != greatest:
        title += ", peak" * ("peak" not in title.lower())
        more.insert(0, f"min {amount(least, row.unit)}")
    return title + ": values" * (row.value_unit is not None), value, more


def _doubts(shown: Figure, figures: Sequence[Figure], owners: Owners) -> Iterator[tuple[str, str]]:
    """Labels and reasons: the figure's own, and those of any that may truly be greater."""
    yield from ((note.label, str(note)) for note in shown.notes)
    if shown.missing is not None:
        yield "partial", str(shown.missing)
    others: dict[str, list[Figure]] = {}
    for each in figures:
        is_fine = each.state in (State.WHOLE, State.IDLE) or each.missing == ZERO_DIVISOR
        if each is not shown and not is_fine:
            label = "narrowed" if each.state is State.NARROWED else "partial"
            others.setdefault(label if each.extremes else "no number", []).append(each)
    for label, own in others.items():
        # All are alike in that, so it leaves the choice among them in no doubt.
        if label != "narrowed" or shown.state is not State.NARROWED:
            names = some_of([owners.exact_name(each.row) or each.row.pmu for each in own], 3)
            yield from ((f"{label} on {names}", each.reason or "") for each in own)
