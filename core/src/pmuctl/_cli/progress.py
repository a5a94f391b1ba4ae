"""Shows on a terminal how far work has come. Any other output overwrites it."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import monotonic

from pmuctl._cli.messages import Messages
from pmuctl._cli.output import STDERR
from pmuctl._results.stream import Consumer, Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

_WIDTH = 30
_QUIET_START = 0.3
_BETWEEN = 0.1
_ERASE = "\x1b[K"


class Progress(Consumer):
    """A bar, for a recording that turns out to take a while. Close it."""

    def __init__(self, share: Callable[[], float], messages: Messages, *, wanted: bool) -> None:
        self._share, self._messages = share, messages
        self._due = monotonic() + _QUIET_START if wanted and os.isatty(STDERR) else float("inf")
        self._shown = False

    def tick(self, view: View) -> None:
        if (now := monotonic()) >= self._due:
            self._due, self._shown = now + _BETWEEN, True
            share = self._share()
            self._messages.write(f"{_ERASE}[{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%}\r")

    def summary(self, summary: Summary) -> None:
        self.close()

    def close(self) -> None:
        if self._shown:
            self._messages.write(_ERASE)
        self._shown = False


class RunCounter(Consumer):
    def __init__(self, planned: int, messages: Messages) -> None:
        self._planned, self._messages = planned, messages
        self._started = 0

    def start(self, table: Table) -> None:
        self._started += 1
        self._messages.write(f"{_ERASE}[run {self._started} of {self._planned}]\r")

    def summary(self, summary: Summary) -> None:
        self._messages.write(_ERASE)
