"""A figure as a short text, with a mark for what is amiss and a legend that explains the marks."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pmuctl._api.text import printable, some_of
from pmuctl._formats import numbers
from pmuctl._formats.style import Style
from pmuctl._formats.text import shown_unit
from pmuctl._metrics.operations import ZERO_DIVISOR
from pmuctl._results.figure import Figure, State

BOLD, DIM, DOUBT, WARNING = "1", "2", "33", "1;31"
NO_NUMBER, NOTHING, REDUNDANT = "n/a", "-", "="
DEVICE_WIDE = "device-wide"
#: By a note's kind, the gravest first.
_MARKS = {"partial": "*", "narrowed": "<", "uncertain": "~", "window": "@", "age": "@"}
_MEANINGS = {
    "*": "partial",
    "<": "narrowed",
    "~": "uncertain",
    "@": "read at other times",
    NO_NUMBER: "not measured (stderr says why)",
    NOTHING: "nothing to measure",
    REDUNDANT: "other devices count this too",
    DEVICE_WIDE: "rows count every process",
}
_SYMBOLS = {"seconds": "s", "bytes": "B", "bytes_per_second": "B/s", "hertz": "Hz"}
_SYMBOLS |= {"joules": "J", "watts": "W"}
#: Further digits of these would be noise.
_DECIMALS = {"%": 1, "'C": 1, "CPUs": 2}
_WIDTHS = {"%": 7, "'C": 7, "s": 8, "CPUs": 5}
_COLOURS = re.compile(r"\x1b\[[\d;]+m")
_LARGE = ("M", "G", "T", "P", "E")


class Cell(NamedTuple):
    text: str = ""
    mark: str = ""
    tone: str = ""


def is_void(figure: Figure) -> bool:
    """Whether it has no number only because nothing happened, as the latency of no requests."""
    return figure.state is State.IDLE or figure.missing == ZERO_DIVISOR


def mark_of(figures: Iterable[Figure]) -> str:
    kinds = set[str]()
    for figure in figures:
        kinds |= numbers.marked_kinds(figure)
        if figure.value is not None and figure.running < figure.enabled:
            kinds.add("uncertain")  # it took turns on the hardware, and was scaled up
    return next((mark for kind, mark in _MARKS.items() if kind in kinds), "")


def width_of(text: str) -> int:
    """On a terminal, where colours take no room and some letters take two columns."""
    text = _COLOURS.sub("", text) if "\x1b" in text else text
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def packed(pieces: Iterable[str], room: int, gap: str = " ") -> list[str]:
    """As few lines as hold the pieces, none of which is broken."""
    lines: list[str] = []
    for piece in pieces:
        if lines and width_of(lines[-1] + gap + piece) <= room:
            lines[-1] += gap + piece
        else:
            lines.append(piece)
    return lines


def _in_base_unit(value: float, unit: str) -> tuple[float, str]:
    """So that it can take a prefix. Bits, watt-hours, minutes and hours stay as they are."""
    if unit in ("", *_SYMBOLS.values(), *_DECIMALS) or "bit" in unit or "Wh" in unit:
        return value, unit
    from pmuctl._formats.units import base_unit, converted  # the overview starts faster without

    base, factor = base_unit(unit)
    if base not in _SYMBOLS or (base == "seconds" and factor > 1):
        return value, unit
    return converted(value, factor), _SYMBOLS[base]


class Pen:
    """Formats numbers in the user's style, and collects the marks and remarks for the legend."""

    def __init__(self, style: Style) -> None:
        self.style = style
        self.peak = "▲" if style.unicode else "^"
        self.plus_minus = "±" if style.unicode else "+-"
        thousands, self._point = numbers.locale_marks()
        thousands = thousands or "," * (self._point == ".")
        self._thousands = "" if style.big_numbers is False else thousands
        self._signs: set[str] = set()
        self._remarks: dict[str, dict[str, None]] = {}
        self._said: set[object] = set()

    def paint(self, text: str, tone: str) -> str:
        return f"\x1b[{tone}m{text}\x1b[0m" if tone and text and self.style.colour else text

    def right(self, cell: Cell, width: int) -> str:
        return " " * (width - width_of(cell.text)) + self.paint(cell.text, cell.tone)

    def left(self, cell: Cell, width: int) -> str:
        return self.paint(cell.text, cell.tone) + " " * (width - width_of(cell.text))

    def marked(self, cell: Cell, width: int) -> str:
        """One column more than `width`, so that digits stay in line with a mark or without."""
        self.note_sign(cell.mark or cell.text)
        return self.right(cell, width) + (self.paint(cell.mark, DOUBT) or " ")

    def amount(self, value: float, unit: str, label: str = "") -> str:
        """Three or four digits. A unit that the label already says is left out."""
        value, unit = _in_base_unit(value, unit)
        text, scaled = numbers.readable(value, unit)
        if unit in _DECIMALS and 0 < abs(value) < 1e6:
            least = 10 ** -_DECIMALS[unit]
            text = f"<{least}" if 0 < value < least / 2 else f"{value:.{_DECIMALS[unit]}f}"
        elif 0 < abs(value) < 0.001 and scaled == unit:
            text = f"{value:.1e}"
        scaled = "" if scaled in label.split() else shown_unit(scaled, unicode=self.style.unicode)
        if abs(large := float(text.lstrip("<"))) >= 9.999e20:
            text = f"{large:.3e}"
        elif abs(large) >= 1e6:
            large = float(f"{large:.4g}")  # first, so that it carries to the next prefix
            step = (len(f"{abs(large):.0f}") - 7) // 3
            text = f"{large / 1000 ** (step + 2):#.4g}".rstrip(".")
            scaled = f"{_LARGE[step]}{' ' * scaled[:1].isalpha()}{scaled}"
        is_plain = text.replace(".", "").lstrip("-").isdigit()
        text = numbers.grouped(text, self._thousands * is_plain, self._point)
        return f"{text} {scaled}".rstrip()

    def usual_width(self, unit: str, label: str) -> int:
        """That of nearly every amount in this unit, so that intervals keep their columns."""
        amounts = (self.amount(value, unit, label) for value in (111.1, 111.1e3))
        return _WIDTHS.get(unit) or max(map(width_of, amounts))

    def cell(self, figure: Figure, label: str) -> Cell:
        if figure.value is None:
            return Cell(NOTHING, tone=DIM) if is_void(figure) else Cell(NO_NUMBER, tone=DOUBT)
        text = self.amount(figure.value, figure.row.unit, label)
        return Cell(text, mark_of([figure]), "" if figure.value else DIM)

    def error(self, share: float) -> str:
        return f"{self.plus_minus}{100 * share:.1f}%".replace(".", self._point) if share else ""

    def note_sign(self, sign: str) -> None:
        if sign in _MEANINGS:
            self._signs.add(sign)

    def note_remark(self, label: str, remark: str) -> None:
        if (label, remark) not in self._said:
            self._said.add((label, remark))
            self._remarks.setdefault(printable(remark), {})[label] = None

    def legend(self, opening: str) -> Iterator[str]:
        """What has not been said before."""
        room = self.style.width - len(opening)
        signs = [
            f"{s} {meaning}" for s, meaning in _MEANINGS.items() if s in self._signs - self._said
        ]
        lines = packed(signs, room, "   ")
        by_labels: dict[str, list[str]] = {}
        for remark, labels in self._remarks.items():
            by_labels.setdefault(some_of(list(labels), 12), []).append(remark)
        for those, remarks in by_labels.items():
            first, *rest = packed(f"{those}: {'; '.join(remarks)}".split(), room - 2)
            lines += [first, *(f"  {line}" for line in rest)]
        self._said |= self._signs
        self._remarks = {}
        return (self.paint(opening + line, DIM) for line in lines)
