"""The rows of a plain tick, with all that never changes worked out once."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pmuctl._results.view import View


class Form(NamedTuple):
    """A row's line: the stamp, `before`, its value, `after`, its running time, and `end`."""

    before: str
    to_text: Callable[[Any], str]
    after: str
    end: str


_BLANK = Form("", lambda raw: "", "", "")
_WIDTH = 6


class Template:
    """`forms` has the rows to show, in order; None for one that its format must write itself.

    The `constant` ones among those are written only once.
    """

    def __init__(
        self, forms: dict[int, Form | None], constant: Collection[int], *, timed: bool = True
    ) -> None:
        self._numbers = list(forms)
        self._timed = timed
        self._own = [(at, row) for at, row in enumerate(forms) if forms[row] is None]
        self._constant = constant
        self._lines: dict[int, str] = {}
        filled = [form or _BLANK for form in forms.values()]
        self._pieces = [p for f in filled for p in ("", f.before, "", f.after, "", f.end)]
        self._to_text = [form.to_text for form in filled]
        self._all_str = set(self._to_text) == {str}

    def fill(self, stamp: str, view: View, own_line: Callable[[str, View, int], str]) -> str:
        pieces, (raws, times) = self._pieces, view.plain_columns()
        if len(raws) != len(self._numbers):  # some rows are hidden
            raws, times = ([column[number] for number in self._numbers] for column in (raws, times))
        pieces[::_WIDTH] = [stamp] * len(raws)
        if self._all_str:
            pieces[2::_WIDTH] = map(repr, raws)
        else:
            pieces[2::_WIDTH] = [text(raw) for text, raw in zip(self._to_text, raws, strict=True)]
        if self._timed:  # neighbours were mostly read together, and then share their times
            if times and times.count(times[0]) == len(times):
                pieces[4::_WIDTH] = [str(times[0])] * len(times)
            else:
                pieces[4::_WIDTH] = map({time: str(time) for time in set(times)}.__getitem__, times)
        for at, number in self._own:
            line = self._lines.get(number) or own_line("", view, number)
            if number in self._constant:
                self._lines[number] = line
            pieces[at * _WIDTH], pieces[at * _WIDTH + 4] = line and stamp + line, ""
        return "".join(pieces)
