"""Plugins' units as base units."""

from __future__ import annotations

import re
from fractions import Fraction

_MICRO, _MILLI = Fraction(1, 10**6), Fraction(1, 1000)
_SI = {"n": Fraction(1, 10**9), "u": _MICRO, "µ": _MICRO, "m": _MILLI, "": Fraction(1)}
_SI |= {prefix: Fraction(1000**n) for n, prefix in enumerate("kMGT", 1)}
_PREFIXED: dict[str, tuple[str, Fraction | int]] = {
    "s": ("seconds", 1),
    "sec": ("seconds", 1),
    "B": ("bytes", 1),
    "J": ("joules", 1),
    "Wh": ("joules", 3600),
    "W": ("watts", 1),
    "V": ("volts", 1),
    "A": ("amperes", 1),
    "Hz": ("hertz", 1),
    "bit": ("bytes", Fraction(1, 8)),
}
_UNITS: dict[str, tuple[str, Fraction]] = {
    **{
        prefix + symbol: (base, times * factor)
        for symbol, (base, factor) in _PREFIXED.items()
        for prefix, times in _SI.items()
    },
    **{f"{prefix}iB": ("bytes", Fraction(1024**n)) for n, prefix in enumerate("KMGT", 1)},
    **dict.fromkeys(("'C", "°C", "C"), ("celsius", Fraction(1))),
    **dict.fromkeys(("%", "percent"), ("ratio", Fraction(1, 100))),
    **dict.fromkeys(("min", "minutes"), ("seconds", Fraction(60))),
    **dict.fromkeys(("h", "hours"), ("seconds", Fraction(3600))),
    "days": ("seconds", Fraction(86400)),
    "bits": ("bytes", Fraction(1, 8)),
    **{
        word + base: (base, _SI[prefix])
        for word, prefix in (("nano", "n"), ("micro", "u"), ("milli", "m"), ("kilo", "k"))
        for base in ("seconds", "joules", "watts", "volts", "amperes", "hertz")
    },
}
#: perf's metrics count in these, as in `M/sec`.
_MULTIPLES = {"K": 10**3, "M": 10**6, "G": 10**9}


def base_unit(unit: str) -> tuple[str, Fraction]:
    """The base unit in words, and what to multiply by. A unit that is not known stays as it is."""
    if rate := re.fullmatch(r"(.*)/(?:s|sec|second)", unit):
        if rate[1] in _MULTIPLES:
            return "per_second", Fraction(_MULTIPLES[rate[1]])
        base, factor = base_unit(rate[1])
        return f"{base}_per_second".lstrip("_"), factor
    return (
        _UNITS.get(unit) or _UNITS.get(unit.lower() if unit[4:] else "") or (unit.lower(), _SI[""])
    )


def converted(value: float, factor: Fraction) -> float:
    """Without the stray digits of a floating-point factor."""
    return value * factor.numerator / factor.denominator
