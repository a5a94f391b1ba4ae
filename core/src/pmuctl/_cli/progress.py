"""A progress bar on standard error, for work that turns out to take a while."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import monotonic

from pmuctl._cli.output import STDERR, write

_WIDTH = 30
_QUIET_START = 0.3
_BETWEEN = 0.1


class Progress:
    def __init__(self, share: Callable[[], float], *, wanted: bool = True) -> None:
        self._share = share
        self._due = monotonic() + _QUIET_START if wanted and os.isatty(STDERR) else float("inf")
        self._shown = False

    def update(self) -> None:
        if (now := monotonic()) >= self._due:
            self._due, self._shown = now + _BETWEEN, True
            share = self._share()
            # The cursor goes back to the start, so that a note overwrites the bar.
            write(STDERR, f"\x1b[K[{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%}\r")

    def close(self) -> None:
        if self._shown:
            write(STDERR, "\x1b[K")
        self._shown = False
