"""A comparison as the words and numbers that people see, whichever format lays them out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._api.root import without_command
from pmuctl._api.text import some_of
from pmuctl._formats import numbers
from pmuctl._formats.comparison.remarks import Remark, failure_of, remarks_on
from pmuctl._formats.scales import Scale, percentage, scale_for
from pmuctl._formats.units import base_unit
from pmuctl._results.compare import Change, Compared
from pmuctl._results.limits import Limit, Verdict
from pmuctl._results.sides import ELAPSED, Sample, Side

NO_DIFFERENCE = "no difference shown"
#: Of amounts in these units, less is better.
_COSTS = ("seconds", "bytes", "joules", "watts")
#: Means that are further apart than this share no unit.
_WIDEST_SPAN = 10_000


class Line(NamedTuple):
    """One side's part in a row. A cell with nothing to say is empty."""

    mean: str
    margin: str = ""
    unit: str = ""
    #: The median, the least and the greatest.
    spread: Sequence[str] = ("", "", "")
    change: str = ""
    interval: str = ""
    #: `best` or, where neither direction is known to be better, `lowest` or `highest`.
    mark: str = ""


class Block(NamedTuple):
    compared: Compared
    scale: Scale
    lines: Sequence[Line]

    @property
    def title(self) -> str:
        row = self.compared.row
        is_alone = not all(self.compared.samples) and row.scope == "device" and row.identity
        title = f"{row.title} ({row.identity})" if is_alone else row.title
        return title if row.value_unit is None else f"{title} (how many values)"


class Sheet(NamedTuple):
    sides: Sequence[Side]
    #: For each side: what notes call it.
    names: Sequence[str]
    heading: str
    blocks: Sequence[Block]
    #: Whether any side has several runs.
    has_spread: bool
    notes: Sequence[str]
    verdicts: Sequence[Verdict]
    #: Command lines to paste, which are for the terminal and not for a page that is passed on.
    root_remedies: Sequence[str]


def make_sheet(
    compared: Sequence[Compared],
    sides: Sequence[Side],
    limits: Sequence[Limit],
    notices: Sequence[str],
    verdicts: Sequence[Verdict],
) -> Sheet:
    compared = sorted(compared, key=lambda each: each.row is not ELAPSED)
    compared = compared[:1] + [each for each in compared[1:] if not _repeats(each, compared[0])]
    means = [[sample and sample.mean for sample in each.samples] for each in compared]
    zero = [each for each in compared if all(map(_is_zero, each.samples))]
    folded = {id(each) for each in zero}
    better: dict[int, set[int]] = {}
    for limit in limits:
        for each in limit.rows(compared, sides):
            better.setdefault(id(each), set()).add(-limit.direction)
    sound = [number for number, side in enumerate(sides) if not side.failures]
    blocks = [
        _block(each, _marks(each, sum(better.get(id(each), ())), sound))
        for each, own in zip(compared, means, strict=True)
        if id(each) not in folded and any(mean is not None for mean in own)
    ]
    names = [f"[{number}]" for number in range(1, len(sides) + 1)]
    notes = [*notices]
    notes += [f"{n}: {text}" for n, s in zip(names, sides, strict=True) if (text := failure_of(s))]
    notes += [f"0 throughout: {some_of([each.row.title for each in zero], 12)}"] * bool(zero)
    notes += _remarks(compared, names)
    cut = [without_command(note, str) for note in notes]
    remedies = [full for full, short in zip(notes, cut, strict=True) if full != short][:1]
    verdicts = [each._replace(text=without_command(each.text, str)) for each in verdicts]
    has_spread = any(side.last.runs[1:] for side in sides)
    return Sheet(sides, names, _heading(sides), blocks, has_spread, cut, verdicts, remedies)


def _repeats(each: Compared, elapsed: Compared) -> bool:
    """As the overview's own row for the elapsed time does."""
    pairs = zip(each.samples, elapsed.samples, strict=True)
    return each.row.unit == "s" and all(a and b and a.values == b.values != () for a, b in pairs)


def _is_zero(sample: Sample | None) -> bool:
    return sample is not None and sample.mean == 0 and not any(sample.values)


def _heading(sides: Sequence[Side]) -> str:
    runs = sorted({len(side.last.runs) for side in sides})
    phase = f" Only the phase {sides[0].last.total.phase}." * bool(sides[0].last.total.phase)
    if runs == [1]:
        return f"One run each, which cannot tell a change from noise.{phase}"
    count = f"{runs[0]:,} to {runs[-1]:,}" if runs[1:] else f"{runs[0]:,}"
    each = " each" * bool(sides[1:])
    return f"{count} runs{each}.{phase} ± and the ranges in brackets are 95% confidence intervals."


def _marks(each: Compared, better: int, among: Sequence[int]) -> dict[int, str]:
    """`better` is the direction that the limits favour, or 0. Less time is better regardless."""
    row = each.row
    is_cost = base_unit(row.unit)[0] in _COSTS or (row.kind == "counter" and row.per_cpu)
    better = -1 if base_unit(row.unit)[0] == "seconds" else better
    if better or is_cost:
        return dict.fromkeys(each.leaders(better or -1, among), "best")
    lowest, highest = each.leaders(-1, among), each.leaders(1, among)
    return {n: "lowest" if n in lowest else "highest" for n in {*lowest} ^ {*highest}}


def _block(each: Compared, marks: dict[int, str]) -> Block:
    known = [sample for sample in each.samples if sample and sample.mean is not None]
    sizes = [abs(sample.mean) for sample in known if sample.mean] or [0]
    values = [value or 0 for sample in known for value in (sample.mean, *sample.values)]
    scale, lines = scale_for(min(sizes), each.row.unit, values, largest=max(sizes)), []
    floor = -100 if min(values, default=0) >= 0 else -math.inf  # no amount falls below nothing
    for number, (sample, change) in enumerate(zip(each.samples, each.changes, strict=True)):
        if sample is None or sample.mean is None:
            lines.append(Line(_placeholder(sample)))
            continue
        is_apart = abs(sample.mean) > _WIDEST_SPAN * min(sizes)
        own = scale_for(sample.mean, each.row.unit) if is_apart else scale
        margin, spread = sample.margin, sample.spread if sample.runs > 1 else None
        ends = (spread.median, spread.least, spread.greatest) if spread else None
        lines.append(
            Line(
                own.text(sample.mean),
                "" if margin is None else own.text(margin) if margin else "0",
                own.unit,
                [own.text(value) for value in ends] if ends else ("", "", ""),
                *_change(change, own, each.row.unit, floor),
                marks.get(number, ""),
            )
        )
    return Block(each, scale, lines)


def _placeholder(sample: Sample | None) -> str:
    if sample is None:
        return "-"
    return numbers.placeholder(sample.why) if sample.figure.missing else "<partial>"


def _change(change: Change, scale: Scale, unit: str, floor: float) -> tuple[str, str]:
    if change.difference is None:
        return "", ""
    # A percentage of a temperature would depend on where its scale has its zero.
    if change.percent is None or base_unit(unit)[0] == "celsius":
        ends = [scale.text(end, "+") for end in change.interval or ()]
        amount = f"{scale.text(change.difference, '+')} {scale.unit}".rstrip()
    else:
        interval = change.percent_interval or ()
        size = max(map(abs, interval)) if interval and not change.significant else change.percent
        ends = [percentage(max(end, floor), size) for end in interval]
        amount = percentage(change.percent, change.percent)
    is_exact = not change.interval or change.interval[0] == change.interval[1]
    return NO_DIFFERENCE if change.significant is False else amount, (
        "" if is_exact or not ends else f"({ends[0]} to {ends[1]})"
    )


def _remarks(compared: Sequence[Compared], names: Sequence[str]) -> Iterator[str]:
    """A line for each kind and cause, with the rows and sides that it is about."""
    places: dict[tuple[str, Missing | None], list[str]] = {}
    for each in compared:
        sides_of: dict[Remark, list[str]] = {}
        for number, name in enumerate(names):
            for remark in remarks_on(each, number):
                sides_of.setdefault(remark, []).append(name)
        for remark, those in sides_of.items():
            where = f" in {some_of(those)}" * (len(those) < len(names))
            detail = f" ({remark.detail})" * bool(remark.detail)
            places.setdefault(remark[:2], []).append(f"{each.row.title}{where}{detail}")
    for (kind, why), where_ in places.items():
        yield f"{kind}: {some_of(where_, 6)}" + (f": {why}" if why else "")
