"""Numbers as text, for programs and for people."""

from __future__ import annotations

import functools
import locale
import math
from bisect import bisect
from collections.abc import Callable, Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import fraction, is_whole, scaler
from pmuctl._results.figure import Figure
from pmuctl._results.view import TOLERANCE

_PREFIXES = ("", "k", "M", "G", "T", "P", "E")
_SMALL_SECONDS = ("s", "ms", "us", "ns")
_PREFIXED_UNITS = ("B", "B/s", "Hz", "J", "W")
#: Percentage points. A disk's busy time leaves its share of a second in doubt by just over one.
_SLIGHT_POINTS = 1.1


def placeholder(missing: Missing | None) -> str:
    return "<not supported>" if missing and missing.unsupported else "<not counted>"


def seconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1_000_000_000}.{nanoseconds % 1_000_000_000:09d}"


def share(enabled: int, running: int) -> str:
    """The percentage of its time for which a counter was on the hardware."""
    return f"{100 * running / enabled:.2f}" if running < enabled else "100.00"


def precise(value: float, least_decimals: int = 2) -> str:
    """With at least `least_decimals`, and as many more as hold six digits or its millionths."""
    decimals = (
        6 if abs(value) >= 0.1 or not value else min(5 - math.floor(math.log10(abs(value))), 30)
    )
    whole, _, fraction = f"{value:.{decimals}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(least_decimals, '0')}"


def plain_formatter(row: Row) -> Callable[[float], str]:
    """Raw value to text: whole, or with two decimals as in perf. A device's keeps every digit."""
    value = scaler(row.scale, row.offset)
    if (row.scale, row.offset) == (1, 0):
        return lambda raw: str(raw if type(raw) is int else round(raw))
    if is_whole(row.scale, row.offset):
        return lambda raw: str(round(value(raw)))
    if row.per_cpu:
        return lambda raw: f"{value(raw):.2f}"
    return lambda raw: exact(value(raw)) if type(raw) is int else precise(value(raw))


def float_formatter(row: Row) -> Callable[[float], str]:
    """For a figure that `is_float`."""
    value = scaler(row.scale, row.offset)
    return lambda raw: precise(value(raw))


def brief_formatter(row: Row) -> Callable[[float], str] | None:
    """For people, where a scale such as 100/255 would give every value a tail of digits."""
    if row.per_cpu or len(f"{row.scale:.12e}".partition("e")[0].rstrip("0")) < 13:
        return None
    return float_formatter(row)


def human_formatter(row: Row, *, is_float: bool = False) -> Callable[[float], str]:
    return float_formatter(row) if is_float else brief_formatter(row) or plain_formatter(row)


def integer_formatter(row: Row, width: int = 0) -> Callable[[int], str]:
    """As `plain_formatter`, and quicker, for raw values that are known to be integers."""
    if (row.scale, row.offset, width) == (1, 0, 0):
        return str
    times, plus, over = fraction(row.scale, row.offset)
    if over == 1:
        return lambda raw: str(raw * times + plus).rjust(width)
    if row.per_cpu:
        return lambda raw: f"{(raw * times + plus) / over:.2f}".rjust(width)
    return _exact_formatter(times, plus, over, width, row.kind == "gauge")


@functools.lru_cache(maxsize=64)
def _exact_formatter(
    times: int, plus: int, over: int, width: int, repeats: bool
) -> Callable[[int], str]:
    """Sensors move in coarse steps, so their few values are worth remembering."""

    def to_text(raw: int) -> str:
        text = repr(value := (raw * times + plus) / over)
        return (exact(value) if text[-2] == "." or "e" in text else text).rjust(width)

    return functools.lru_cache(maxsize=1024)(to_text) if repeats else to_text


def exact(value: float) -> str:
    """The shortest text that gives `value` back, with at least two decimals and no exponent."""
    text = repr(value)
    if "e" in text:
        return precise(value)
    return text + "0" if text[-2] == "." else text


def json_formatter(row: Row) -> Callable[[float], str]:
    """Raw value to perf's six decimals. Whole numbers stay exact at any size."""
    value = scaler(row.scale, row.offset)

    def to_text(raw: float) -> str:
        number = value(raw)
        if type(number) is int:
            return f"{number}.000000"
        return f"{number:.6f}" if row.per_cpu or abs(number) >= 0.1 else precise(number, 6)

    return to_text


def locale_marks() -> tuple[str, str]:
    """The user's thousands separator and decimal point."""
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "")
        marks = locale.localeconv()
        return marks["thousands_sep"], marks["decimal_point"]
    except (locale.Error, UnicodeError):
        return "", "."
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


def grouped(text: str, separator: str, point: str = ".") -> str:
    """A number's text with its thousands marked."""
    whole, dot, fraction = text.partition(".")
    if separator and len(whole) > 3:
        whole = f"{int(whole):,}".replace(",", separator)
    return whole + (point + fraction if dot else "")


def readable(value: float, unit: str) -> tuple[str, str]:
    """Three or four digits and a unit to match: 51200000 B is 51.2 MB."""
    step = 0
    if unit in _PREFIXED_UNITS:
        while abs(value) >= 999.5 and step < len(_PREFIXES) - 1:
            value, step = value / 1000, step + 1
        unit = _PREFIXES[step] + unit
    elif unit == "s":
        while 0 < abs(value) < 0.9995 and step < len(_SMALL_SECONDS) - 1:
            value, step = value * 1000, step + 1
        unit = _SMALL_SECONDS[step]
    size = abs(value)
    if size >= 999.95 or not size % 1:
        return f"{value:.0f}", unit
    if size < 0.1:
        return precise(float(f"{value:.3g}")), unit
    return f"{value:.1f}" if round(size, 2) >= (10 if step else 100) else f"{value:.2f}", unit


def marked_kinds(figure: Figure) -> set[str]:
    """The kinds of its notes, less a share's uncertainty that is too slight to mark in a table."""
    is_slight = figure.row.unit == "%" and 0 < (figure.uncertainty or 0) < _SLIGHT_POINTS
    return {note.kind for note in figure.notes} - ({"uncertain"} if is_slight else set())


def size_remark(value: float, unit: str) -> list[str]:
    """Many bytes are also shown with a prefix."""
    return [" ".join(readable(value, unit))] if unit == "B" and abs(value) >= 10_000 else []


def size_formatter(
    row: Row, width: int, before: str, after: str, otherwise: Callable[[int], str]
) -> Callable[[int], str]:
    """Whole bytes in thousands, then their `size_remark` between two texts, and quicker."""
    times, limits = int(row.scale), [10_000]
    shapes: list[tuple[int, str, str] | None] = [None]
    for step, prefix in enumerate(_PREFIXES[1:4], 1):
        unit = 1000**step
        limits += [9995 * unit // 1000 + 1] * (step > 1) + [9995 * unit // 10]
        shapes += [(unit, ".2f", f" {prefix}B{after}")] * (step > 1)
        shapes += [(unit, ".1f", f" {prefix}B{after}")]
    shapes.append(None)

    def to_text(raw: int) -> str:
        size = raw * times
        if (shape := shapes[bisect(limits, size)]) is None:
            return otherwise(raw)
        unit, decimals, end = shape
        prefixed = format(size / unit, decimals) if size % unit else size // unit
        return f"{format(size, ',').rjust(width)}{before}{prefixed}{end}"

    return to_text


def range_remark(figure: Figure, *, with_mean: bool) -> str:
    assert figure.range is not None
    row, (least, mean, greatest) = figure.row, figure.range
    to_text = human_formatter(row, is_float=figure.is_float)
    middle = (
        f" mean {scaler(row.scale, row.offset)(mean):.2f},"
        if with_mean and mean is not None
        else ""
    )
    return f"min {to_text(least)},{middle} max {to_text(greatest)}"


def statistics_remark(figure: Figure) -> list[str]:
    """A histogram's mean and percentiles; the bounds of those that its buckets leave in doubt."""
    parts = []
    for name, estimate in (figure.statistics or {}).items():
        if isinstance(estimate, Missing):
            parts.append(f"{name} n/a")
            continue
        value, low, high = estimate
        shown = (low, high) if high - low > TOLERANCE * abs(value) else (value,)
        texts = (" ".join(readable(each, figure.row.value_unit or "")).strip() for each in shown)
        parts.append(f"{name} {' to '.join(texts)}")
    return [", ".join(parts)] if parts else []


def set_bits(raw: float, names: Sequence[str]) -> list[str]:
    """The words for the bits that are set in a gauge."""
    bits = int(raw) if names and raw > 0 else 0
    return [
        names[bit] if bit < len(names) and names[bit] else f"bit {bit}"
        for bit in range(bits.bit_length())
        if bits >> bit & 1
    ]
