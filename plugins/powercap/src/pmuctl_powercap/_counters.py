"""Reads a zone's energy counter."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack

from pmuctl import DeviceLost, Missing, Reset, run_as_root
from pmuctl_powercap._zones import Zone

NEVER_COUNTED = Missing("the zone's counter stays at 0, as in a virtual machine")
_NO_NUMBER = Missing("the zone's driver gave no number")
_STILL = Missing(
    "the zone's counter has not moved, as in a virtual machine", "if the run was short, lengthen it"
)


class Counter:
    """It gives a baseline, and then no number until it has shown that it counts."""

    def __init__(self, zone: Zone, descriptor: int) -> None:
        self._descriptor = descriptor
        self._rests = zone.kind == "uncore"  # graphics that are switched off use nothing
        self._first: int | None = None
        self._counts = False

    def read(self) -> int | Reset | Missing:
        try:
            text = os.pread(self._descriptor, 32, 0).strip()
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise DeviceLost("the zone was removed") from None
            return _failure(error)
        if not text.isdigit():
            return _NO_NUMBER
        value = int(text)
        if self._counts:
            return value
        if self._first is None:
            self._first, self._counts = value, self._rests and value > 0
            return value or Reset(0, NEVER_COUNTED)
        self._counts = value != self._first
        return value if self._counts else _STILL if value else NEVER_COUNTED


def open_counter(zone: Zone, cleanup: ExitStack) -> Counter | Missing:
    try:
        descriptor = os.open(zone.counter, os.O_RDONLY)
    except OSError as error:
        return needs_root() if isinstance(error, PermissionError) else _failure(error)
    cleanup.callback(os.close, descriptor)
    return Counter(zone, descriptor)


def needs_root() -> Missing:
    return Missing("reading RAPL energy needs root", run_as_root())


def _failure(error: OSError) -> Missing:
    return Missing(f"the zone's energy could not be read ({error.strerror})")
