"""Values with the units that people read them in."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl._formats import numbers
from pmuctl._formats.scales import SYMBOLS
from pmuctl._formats.text import shown_unit
from pmuctl._formats.units import base_unit
from pmuctl._results.figure import Figure

_SYMBOLS = SYMBOLS | {
    "seconds_per_second": ("s/s", -3, 0),
    "joules_per_second": SYMBOLS["watts"],
    "per_second": ("/s", 0, 4),
}
#: A longer unit is left off an axis, and stands in the legend.
_MOST_ON_AXIS = 4
_MOST_DIGITS = 15


class Scale(NamedTuple):
    symbol: str
    factor: float
    least: int
    greatest: int
    #: What follows the numbers on an axis.
    tick: str


def scale_of(unit: str) -> Scale:
    base, factor = base_unit(unit)
    if base in _SYMBOLS:
        symbol, least, greatest = _SYMBOLS[base]
        return Scale(symbol, float(factor), least, greatest, symbol)
    symbol = shown_unit(unit, unicode=True)
    is_plain = len(symbol) <= _MOST_ON_AXIS and not set(symbol) & set("<>&$")
    # A prefix suits a count of things, such as IOPS, and not a percentage or a temperature.
    return Scale(symbol, 1, 0, 4 * (len(symbol) > 3), symbol * is_plain)


def amount(value: float, unit: str) -> str:
    scale = scale_of(unit)
    if scale.symbol in ("s", "B", "B/s", "J", "W", "Hz"):
        value, unit = value * scale.factor, scale.symbol
    elif scale.symbol == "s/s":
        return amount(value * scale.factor, "s") + "/s"
    text, unit = numbers.readable(value, unit)
    text = numbers.grouped(text, ",") if len(text) <= _MOST_DIGITS else f"{float(text):.4g}"
    unit = "µs" if unit == "us" else shown_unit(unit, unicode=True)
    return f"{text} {unit}".rstrip()


def exactly(figure: Figure) -> str:
    """With all the digits that the terminal gives."""
    row = figure.row
    if figure.raw is None:
        text = f"{figure.value:.15g}"
    else:
        text = numbers.grouped(
            numbers.human_formatter(row, is_float=figure.is_float)(figure.raw), ","
        )
    return f"{text} {shown_unit(row.unit, unicode=True)}".rstrip()


def remarks(figure: Figure) -> list[str]:
    """What a value's digits do not say, less its notes."""
    row, (least, greatest) = figure.row, figure.extremes or (0, 0)
    found = [f"± {figure.relative_error:.2%}"] if figure.relative_error else []
    if least != greatest:
        found.append(f"min {amount(least, row.unit)}, max {amount(greatest, row.unit)}")
    elif figure.value is None and figure.range:
        found.append(f"{amount(least, row.unit)} when it was read")
    if figure.value is None:
        return found
    if figure.running < figure.enabled:
        found.append(f"counted {numbers.share(figure.enabled, figure.running)}% of the time")
    bits = numbers.set_bits(figure.raw, row.bit_names) if figure.raw else []
    return [*found, *numbers.statistics_remark(figure), *bits]
