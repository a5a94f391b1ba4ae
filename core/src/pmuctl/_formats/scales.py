"""One unit and one number of decimals for a row's values, so that they compare at a glance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pmuctl._formats.text import shown_unit
from pmuctl._formats.units import base_unit

_PREFIXES = dict(zip(range(-3, 7), ("n", "µ", "m", "", "k", "M", "G", "T", "P", "E"), strict=True))
#: By base unit: its symbol, and the least and the greatest power of 1,000 that people use with it.
SYMBOLS = {
    "seconds": ("s", -3, 0),
    "bytes": ("B", 0, 6),
    "bytes_per_second": ("B/s", 0, 6),
    "joules": ("J", -2, 3),
    "watts": ("W", -1, 2),
    "hertz": ("Hz", 0, 3),
    "": ("", 0, 4),
}
#: A plain count below this keeps all its digits.
_LONG_COUNT = 1_000_000
_DIGITS = 4


class Scale(NamedTuple):
    factor: float
    unit: str
    decimals: int

    def text(self, value: float, sign: str = "") -> str:
        scaled = value * self.factor
        if scaled and not 10**-self.decimals / 2 <= abs(scaled) < 1e9:
            return f"{scaled:{sign}.1g}" if abs(scaled) < 1 else f"{scaled:{sign}.3g}"
        return f"{scaled:{sign},.{self.decimals}f}"


def scale_for(size: float, unit: str, values: Sequence[float] = (), largest: float = 0) -> Scale:
    """For values from about this size. If all `values` are whole in it, it has no decimals."""
    base, factor = base_unit(unit)
    size, shown, times = abs(size), shown_unit(unit, unicode=True), 1.0
    if base in SYMBOLS and size and (base or size >= _LONG_COUNT):
        symbol, least, greatest = SYMBOLS[base]
        typical = max(size, min(largest, 10 * size))  # 0.6 ms beside 37 ms, not 37,000 µs
        power = min(max(math.floor(math.log10(typical * factor) / 3), least), greatest)
        shown, times = _PREFIXES[power] + symbol, float(factor) / 1000.0**power
    if not size or (values and times == 1 and not any(value % 1 for value in values)):
        return Scale(times, shown, 0)
    decimals = (
        _DIGITS - 1 - math.floor(math.log10(size * times)) - (size * times < 1 <= largest * times)
    )
    return Scale(times, shown, min(max(decimals, 0), 6))


def percentage(share: float, like: float) -> str:
    """With the decimals that suit `like`. A change that is not 0 never shows as 0."""
    if math.isinf(share):
        return "-∞" if share < 0 else "+∞"
    if not share:
        return "0%"
    decimals = 0 if abs(like) >= 100 else 1 if abs(like) >= 1 else 2
    if abs(share) < 10**-decimals or abs(share) >= 1e9:
        return f"{share:+.2g}%"
    return f"{share:+,.{decimals}f}%"
