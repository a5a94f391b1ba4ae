"""Raw integers to values, without the stray digits of floating-point scales."""

from __future__ import annotations

from collections.abc import Callable


def _ratio(number: float) -> tuple[int, int]:
    """The fraction that was meant: 0.001 is 1/1000, not the float nearest to that."""
    if isinstance(number, int):
        return number, 1
    mantissa, _, exponent = repr(float(number)).partition("e")
    whole, _, decimals = mantissa.partition(".")
    decimals = decimals.rstrip("0")
    power = int(exponent or 0) - len(decimals)
    digits = int(whole + decimals)
    return (digits * 10**power, 1) if power >= 0 else (digits, 10**-power)


def is_whole(scale: float, offset: float) -> bool:
    return scale == int(scale) and offset == int(offset)


def fraction(scale: float, offset: float = 0) -> tuple[int, int, int]:
    """The integers of `(raw * times + plus) / over`."""
    (times, over), (plus, plus_over) = _ratio(scale), _ratio(offset)
    return times * plus_over, plus * over, over * plus_over


def scaler(scale: float, offset: float = 0) -> Callable[[float], float]:
    """`raw * scale + offset`: an exact int for whole figures, else the nearest float."""
    times, plus, over = fraction(scale, offset)
    if over == 1:
        return lambda raw: raw * times + plus
    return lambda raw: (raw * times + plus) / over
